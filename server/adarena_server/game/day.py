"""A day of the game, search by search."""

from typing import NamedTuple

import numpy as np
from numba import njit

from adarena.report import Floats
from adarena_server.game.auction import Page, Terms, run_auction


class Tables(NamedTuple):
    weight: Floats
    click: Floats  # [seat, query, generic/hit/miss, promoted]
    regular: Floats
    promoted: Floats
    continuation: Floats
    rate: Floats
    boost: Floats
    profit: Floats
    capacity: Floats
    moves: Floats
    promoted_slots: int
    slots: int
    window: int
    discount: float
    samples: int
    informational_buy: bool


@njit(cache=True)
def move(users, bought, bursts, moves, rng):
    for p in range(9):
        after = np.zeros(6, np.int64)
        for s in range(6):
            left, mass = users[p, s] - bought[p, s], 1.0
            after[5] += bought[p, s]
            for to in range(6):
                chance = moves[int(bursts[p]), s, to]
                n = left if chance >= mass - 1e-9 else rng.binomial(left, chance / mass)
                after[to] += n
                left -= n
                mass -= chance
        users[p] = after


@njit(cache=True)
def play_day(t, h, users, day, rng):
    seats = len(t.capacity)
    h.users[day] = users
    order = np.empty(users[:, 1:5].sum(), np.int64)
    n = 0
    for p in range(9):
        for s in range(1, 5):
            for _ in range(users[p, s]):
                j = int(rng.random() * (n + 1))
                order[n] = order[j]
                order[j] = p * 8 + s
                n += 1
    sold = t.capacity * max(t.window - 1 - day, 0) / t.window
    for a in range(seats):
        sold[a] += h.counts[max(day - t.window + 1, 0) : day, a, 3].sum()
    counts, amounts = h.counts[day], h.amounts[day]
    bid, limit, total = h.bid[day], h.limit[day], h.total_limit[day]
    spent, bought = np.zeros(seats), np.zeros((9, 6), np.int64)
    deal = np.arange(seats)
    for a in range(seats):
        j = int(rng.random() * (a + 1))
        deal[a], deal[j] = deal[j], deal[a]
    who, price = np.zeros((16, t.slots + 1), np.int64), np.zeros((16, t.slots))
    shown, promoted = np.full(16, -1), np.zeros(16, np.int64)
    bids, weights, top = np.zeros(seats), np.zeros(seats), np.zeros(seats)
    for a in range(seats):
        top[a] = bid[a].max()
    slot_sum, seen = np.zeros((seats, 16)), np.zeros(16, np.int64)
    sample = np.zeros((16, t.samples, seats))
    for user in order:
        p, s = user >> 3, user & 7
        level = s - 2 if s > 1 else int(rng.random() * 3)
        q = 0 if level == 0 else 7 + p if level == 2 else 1 + p // 3
        if level == 1 and rng.random() < 0.5:
            q = 4 + p % 3
        h.searches[day, q] += 1
        if shown[q] < 0:
            for i in range(seats):
                a = deal[i]
                fits = bid[a, q] < min(limit[a, q] - amounts[a, 0, q], total[a] - spent[a])
                bids[i], weights[i] = bid[a, q] * fits, t.weight[a, q]
            terms = Terms(t.regular[q], t.promoted[q], t.promoted_slots)
            shown[q], promoted[q] = run_auction(bids, weights, terms, Page(who[q], price[q]))
        ads = shown[q]
        if ads == 0:
            continue
        keep = seen[q] if seen[q] < t.samples else int(rng.random() * (seen[q] + 1))
        seen[q] += 1
        if keep < t.samples:
            sample[q, keep] = 0
        for slot in range(ads):
            a = deal[who[q, slot]]
            counts[a, 0, q] += 1
            counts[a, 1, q] += slot < promoted[q]
            slot_sum[a, q] += slot + 1
            if keep < t.samples:
                sample[q, keep, a] = slot + 1
        for slot in range(ads):
            a = deal[who[q, slot]]
            ad = h.ad[day, a, q]
            fit = 0 if ad == 0 else 1 if ad == 7 + p else 2
            if rng.random() < t.click[a, q, fit, int(slot < promoted[q])]:
                counts[a, 2, q] += 1
                amounts[a, 0, q] += price[q, slot]
                spent[a] += price[q, slot]
                if bid[a, q] >= limit[a, q] - amounts[a, 0, q]:
                    shown[q] = -1
                if top[a] >= total[a] - spent[a]:
                    shown[:] = -1
                if s > 1 or t.informational_buy:
                    x = t.rate[q] * t.discount ** max(sold[a] - t.capacity[a], 0.0)
                    if rng.random() < x * t.boost[a, p] / (x * t.boost[a, p] + 1 - x):
                        sold[a] += 1
                        bought[p, s] += 1
                        counts[a, 3, q] += 1
                        amounts[a, 1, q] += t.profit[a, p]
                        break
            if rng.random() >= t.continuation[q]:
                break
    for a in range(seats):
        for q in range(16):
            if counts[a, 0, q]:
                amounts[a, 2, q] = slot_sum[a, q] / counts[a, 0, q]
                h.ads[day, a, q] = h.ad[day, a, q]
                hits = np.count_nonzero(sample[q, :, a])
                if t.samples == 0:
                    h.positions[day, a, q] = amounts[a, 2, q]
                elif hits:
                    h.positions[day, a, q] = sample[q, :, a].sum() / hits
    move(users, bought, h.bursts[day], t.moves, rng)
