"""The steps of docs/tutorial.md. Each class changes one thing in the one before it."""

import math

import numpy as np

from adarena import LEVELS, PRODUCTS, QUERIES, Agent, Bids, Query, revenue_per_sale, value_per_click


class Starter(Agent):
    """The bidder that `adarena new` writes, in parts that the steps can replace."""

    fraction = 0.3
    fill = 1.2
    gain = 0.2

    def __init__(self):
        self.values = value_per_click(self.game)
        self.share = self.fraction
        self.quota = max(self.game.capacity, 1) / self.game.capacity_window

    def bid(self, report):
        if report.day >= 2:
            self.learn(report)
        return self.orders()

    def learn(self, report):
        shortfall = 1 - report.conversions.sum() / (self.fill * self.quota)
        self.share = min(max(self.share * math.exp(self.gain * shortfall), 0.02), 0.6)

    def orders(self):
        return Bids(bid=self.share * self.values, ad={product: product for product in PRODUCTS})


class Step1(Starter):
    """Start lower and steer gently, as one day's sales are mostly luck."""

    fraction = 0.22
    gain = 0.05


class Step2(Step1):
    """Spend the capacity on the sales that earn most."""

    tilt = 0.7

    def __init__(self):
        super().__init__()
        revenue = revenue_per_sale(self.game)
        self.values = self.values * (revenue / revenue.mean()) ** self.tilt


class Step3(Step2):
    """Limit a day's spending to the cost of the sales that there is room for."""

    ceiling = 1.4  # The most sales to allow in a window, as a multiple of capacity.

    def __init__(self):
        super().__init__()
        self.spent, self.sold = 40.0, 10.0  # A first guess: a sale costs 4.
        # Tomorrow's window holds these reported days, today, and tomorrow itself.
        self.recent = [self.quota] * (self.game.capacity_window - 3) + [0]
        self.today = 0

    def learn(self, report):
        super().learn(report)
        sales = report.conversions.sum()
        self.spent = 0.8 * self.spent + report.cost.sum() + 4
        self.sold = 0.8 * self.sold + sales + 1
        self.recent = [*self.recent[1:], sales]

    def orders(self):
        room = self.ceiling * self.game.capacity - sum(self.recent) - self.today
        room = max(room, 0.3 * self.quota)
        self.today = min(room, 2 * self.quota)
        bids = super().orders()
        bids.total_limit = room * self.spent / self.sold
        return bids


class Step4(Step3):
    """Bid more for the broad queries, and show its own specialties there."""

    broad = 1.12  # The factor for each word that a query lacks.

    def __init__(self):
        super().__init__()
        self.values = self.values * self.broad ** (2 - np.array(LEVELS))
        maker, part = self.game.manufacturer, self.game.component
        self.ads = [Query.of(q.manufacturer or maker, q.component or part) for q in QUERIES]

    def orders(self):
        bids = super().orders()
        bids.ad = self.ads
        return bids
