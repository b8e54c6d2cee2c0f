// A game's page. The slider picks the day, the board the query, and the scores an advertiser.

const cents = decimals(2);
const tenths = decimals(1);
const MILLISECONDS_A_DAY = 180;

/** Bring the page to life, and return the function that stops it. */
function startGame(page) {
  const find = (id) => page.querySelector(`#${id}`);
  const game = JSON.parse(find("figures").textContent);
  const [slider, play, picker] = ["day", "play", "query"].map(find);
  const chart = (Kind, box) => new Kind(box, game.days, showDay);
  const series = (table) =>
    game.agents.map((name, seat) => ({ name, colour: `c${seat % 8}`, values: table[seat] }));
  let timer = null;

  const profit = chart(LineChart, find("profit"));
  const users = chart(HeatChart, find("users"));
  const sales = [...page.querySelectorAll("[data-sales]")].map((box) => chart(LineChart, box));
  const byQuery = [
    ["bid", { format: cents }],
    ["position", { format: tenths, slots: game.slots }],
    ["price", { format: cents }],
  ]
    .filter(([key]) => game[key])
    .map(([key, options]) => ({ key, options, chart: chart(LineChart, find(key)) }));

  function plotQuery() {
    const query = picker.selectedIndex;
    for (const { key, options, chart } of byQuery) chart.plot(series(game[key][query]), options);
    page.querySelectorAll("[data-query]").forEach((button, index) => {
      button.setAttribute("aria-pressed", index === query);
    });
  }

  function plotAll() {
    profit.plot(series(game.profit), { named: true });
    const ceiling = Math.max(...game.capacity, ...game.sales.map((days) => Math.max(...days)));
    for (const small of sales) {
      const seat = Number(small.box.dataset.sales);
      small.plot([series(game.sales)[seat]], { limit: game.capacity[seat], ceiling });
    }
    users.plot(game.users, "burst");
    plotQuery();
  }

  function showDay(day) {
    slider.value = day;
    slider.setAttribute("aria-valuetext", `Day ${day}`);
    for (const text of page.querySelectorAll("[data-day]")) text.textContent = day;
    for (const each of [profit, users, ...sales, ...byQuery.map(({ chart }) => chart)]) each.show(day);
    for (const cell of page.querySelectorAll("[data-balance]")) {
      cell.textContent = whole(game.profit[cell.dataset.balance][day]);
    }
    for (const cell of page.querySelectorAll("[data-cell]")) {
      const [query, seat] = cell.dataset.cell.split(" ");
      const position = game.position[query][seat][day];
      cell.textContent = game.bid ? cents(game.bid[query][seat][day]) : tenths(position);
      cell.className = position === null ? "" : `slot${Math.min(5, Math.round(position))}`;
      cell.title = position === null ? "Not seen" : `Position ${tenths(position)}`;
    }
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  }

  play.onclick = () => {
    if (timer) return pause();
    if (slider.valueAsNumber === game.days - 1) showDay(0);
    play.textContent = "Pause";
    timer = setInterval(() => {
      if (slider.valueAsNumber < game.days - 1) showDay(slider.valueAsNumber + 1);
      else pause();
    }, MILLISECONDS_A_DAY);
  };
  slider.oninput = () => showDay(slider.valueAsNumber);
  picker.onchange = plotQuery;
  page.querySelectorAll("[data-query]").forEach((button, index) => {
    button.onclick = () => {
      picker.selectedIndex = index;
      plotQuery();
    };
  });
  const highlights = page.querySelectorAll("[data-highlight]");
  for (const button of highlights) {
    button.onclick = () => {
      const colour = button.dataset.highlight;
      if (page.dataset.only === colour) delete page.dataset.only;
      else page.dataset.only = colour;
      for (const each of highlights) {
        each.setAttribute("aria-pressed", each.dataset.highlight === page.dataset.only);
      }
    };
  }

  plotAll();
  showDay(game.days - 1);
  let width = page.clientWidth;
  const resizing = new ResizeObserver(() => {
    if (page.clientWidth !== width) plotAll();
    width = page.clientWidth;
  });
  resizing.observe(page);
  return () => {
    pause();
    resizing.disconnect();
  };
}
