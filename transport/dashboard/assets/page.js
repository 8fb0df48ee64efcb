// Polling, filtering and paging.

const pollEvery = 1000;
const pollEveryWhenHidden = 10000;
const patience = 5000;
// The server takes no more, which keeps the URL short enough for proxies.
const mostKept = 10;

// Built from its parts, since fetch refuses a URL that holds a password.
const endpoint = location.origin + location.pathname;
const cards = byId("cards");

let view = null; // the latest answer
let viewAt = 0; // when it came, on the monotonic clock
let page = 0;
let frozen = null; // or the promise of all the cards
let lost = "";
let polls = 0;
let timer = 0;

async function request(query, options) {
  const response = await fetch(endpoint + query, { ...options, redirect: "manual", signal: AbortSignal.timeout(patience) });
  if (response.type === "opaqueredirect") throw new Error("the server redirects; reload to sign in");
  if (response.ok) return response;
  const plain = response.headers.get("Content-Type")?.startsWith("text/plain");
  const reason = plain ? (await response.text()).trim().slice(0, 200) : "";
  throw new Error(reason || `status ${response.status}`);
}

function explain(error) {
  return { TimeoutError: "no answer", TypeError: "no answer", SyntaxError: "the answer is not the dashboard's" }[error.name] ?? error.message;
}

// The cards being read stay on the page even if their rank takes them off it.
function cardsToKeep() {
  const all = [...cards.children];
  return [...new Set([...all.filter(inUse), ...all.filter((card) => card.querySelector("details").open)])].slice(0, mostKept);
}

async function poll(keep = cardsToKeep()) {
  clearTimeout(timer);
  const turn = ++polls;
  const query = new URLSearchParams({ get: "live", filter: byId("filter").value, page });
  for (const card of keep) query.append("keep", card.dataset.key);
  try {
    const answer = await (await request(`?${query}`)).json();
    if (turn !== polls) return;
    show(answer);
    [view, viewAt, page, lost] = [answer, performance.now(), answer.page, ""];
  } catch (error) {
    if (turn !== polls) return;
    lost = explain(error);
  }
  showFeed();
  if (!frozen) timer = setTimeout(poll, document.hidden ? pollEveryWhenHidden : pollEvery);
}

const circuitsIn = (census) => census.reduce((sum, entry) => sum + entry.count, 0);

function censusText({ condition, count: all, observed }) {
  const { census: name, would } = conditions[condition];
  const imagined = would ? observed : 0;
  return [all > imagined && `${count(all - imagined)} ${name}`, imagined > 0 && `${count(imagined)} would be ${name}`].filter(Boolean).join(", ");
}

function showCensus(census) {
  const trouble = circuitsIn(census.filter((entry) => entry.trouble));
  const totals = census.map((entry) => [entry.condition, censusText(entry)]);
  if (trouble > 0) totals.unshift(["trouble", `${count(trouble)} in trouble`]);
  setList(byId("census"), "badge", totals, ([condition]) => condition, (item, [condition, text]) => {
    item.dataset.condition = condition;
    const word = `is:${condition}`;
    Object.assign(item.firstElementChild, { value: word, ariaPressed: byId("filter").value === word });
    setText(item.firstElementChild, text);
  });
}

function show({ census, cards: list, controls, matches, page, pageSize, leftOut }) {
  showCensus(census);
  setList(cards, "card", list, (card) => card.id, (element, card) => showCard(element, card, controls));

  const paged = matches > pageSize;
  const last = Math.min((page + 1) * pageSize, matches);
  const total = `${count(matches)} ${matches === 1 ? "circuit" : "circuits"}`;
  setText(byId("range"), paged ? `${count(page * pageSize + 1)}–${count(last)} of ${total}` : total);
  setText(byId("left-out"), leftOut > 0 ? `${count(leftOut)} more were not frozen. Resume to see them.` : "");
  // Not disabled outright, which would drop the keyboard's focus.
  Object.assign(byId("previous"), { hidden: !paged, ariaDisabled: page === 0 });
  Object.assign(byId("next"), { hidden: !paged, ariaDisabled: last === matches });
  byId("empty").hidden = matches > 0;
  setText(byId("empty"), census.length > 0 ? "No circuit matches the filter." : "The dashboard was given no guards.");
}

function showFeed() {
  document.body.dataset.feed = lost ? "lost" : frozen ? "frozen" : "live";
  setText(byId("freeze"), frozen ? "Resume" : "Freeze");
  setText(byId("lost"), lost && `Connection lost: ${lost}. Nothing below is current.${frozen ? "" : " Retrying."}`);
  const trouble = view?.census.filter((entry) => entry.trouble) ?? [];
  const headline = trouble.map(censusText).join(", ");
  setText(byId("headline"), view ? headline || "No circuit is in trouble" : "");
  document.title = [lost ? "Connection lost" : frozen ? "Frozen" : headline, "holdfast"].filter(Boolean).join(" · ");
  tick();
}

function tick() {
  if (!view) return;
  const elapsed = performance.now() - viewAt;
  const live = !lost && !frozen;
  setText(byId("feed"), live ? "Live" : `${timeOfDay(view.taken)}, ${duration(elapsed)} old`);
  if (live) view.cards.forEach((card, i) => showCountdown(cards.children[i], card, elapsed));
}

async function turnTo(number) {
  page = number;
  if (!frozen) return poll([]);
  const all = await frozen;
  if (!frozen) return;
  const answer = frozenPage(view, all, byId("filter").value, page);
  page = answer.page;
  show(answer);
}

function filterBy(text) {
  if (byId("filter").value !== text) byId("filter").value = text;
  const query = new URLSearchParams(location.search);
  if (text) query.set("filter", text);
  else query.delete("filter");
  turnTo(0);
  history.replaceState(null, "", `?${query}`);
}

// Figures that are pasted elsewhere must say when they were true. A word or a line is copied as it is.
function stampCopy(event) {
  const text = getSelection().toString().trim();
  if (!view || !text.includes("\n")) return;
  event.clipboardData.setData("text/plain", `${text}\n\nTaken ${view.taken.slice(0, 10)} ${timeOfDay(view.taken)}`);
  event.preventDefault();
}

byId("filter").addEventListener("input", ({ target }) => filterBy(target.value));
byId("census").addEventListener("click", ({ target }) => {
  if (target.matches("button")) filterBy(byId("filter").value === target.value ? "" : target.value);
});
byId("previous").addEventListener("click", () => turnTo(Math.max(page - 1, 0)));
byId("next").addEventListener("click", () => turnTo(page + 1));
byId("freeze").addEventListener("click", () => {
  frozen = frozen || !view ? null : freeze(view);
  if (!frozen) {
    if (view) show(view); // the countdowns need its cards in place
    return poll();
  }
  clearTimeout(timer);
  polls++; // drops an answer that is on its way
  showFeed();
});
document.addEventListener("visibilitychange", () => !document.hidden && !frozen && poll());
document.addEventListener("copy", stampCopy);
byId("filter").value = new URLSearchParams(location.search).get("filter") ?? "";
setInterval(tick, 250);
poll();
