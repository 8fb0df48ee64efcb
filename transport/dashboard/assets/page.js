// Polling, paging and the controls.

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
let frozen = false;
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

const censusText = (entry) => `${count(entry.count)} ${conditions[entry.condition].census}`;

function show({ census, cards: list, controls, matches, page, pageSize }) {
  setList(byId("census"), "badge", census, (entry) => entry.condition, (item, entry) => {
    item.dataset.condition = entry.condition;
    const word = `is:${entry.condition}`;
    Object.assign(item.firstElementChild, { value: word, ariaPressed: byId("filter").value === word });
    setText(item.firstElementChild, censusText(entry));
  });
  setList(cards, "card", list, (card) => card.id, (element, card) => showCard(element, card, controls));

  const paged = matches > pageSize;
  const last = Math.min((page + 1) * pageSize, matches);
  const total = `${count(matches)} ${matches === 1 ? "circuit" : "circuits"}`;
  setText(byId("range"), paged ? `${count(page * pageSize + 1)}–${count(last)} of ${total}` : total);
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
  const trouble = view?.census.filter((entry) => ["open", "half-open", "failing", "stalled"].includes(entry.condition)) ?? [];
  const headline = trouble.map(censusText).join(", ");
  setText(byId("headline"), view ? headline || "No circuit is open, failing or stalled" : "");
  document.title = [lost ? "Connection lost" : frozen ? "Frozen" : headline, "holdfast"].filter(Boolean).join(" · ");
  tick();
}

function tick() {
  if (!view) return;
  const elapsed = performance.now() - viewAt;
  const live = !lost && !frozen;
  setText(byId("feed"), live ? "Live" : `${duration(elapsed)} old`);
  if (live) view.cards.forEach((card, i) => showCountdown(cards.children[i], card, elapsed));
}

function turnTo(number) {
  page = number;
  poll([]);
}

const effects = {
  "force-open": "Every call will be refused until it is released.",
  "force-closed": "Every call will go through, however many fail, until it is released.",
  "release": "It closes now, whether it was forced or has tripped, and goes back to the breaker with no failures on record.",
};
const receipts = {
  local: "Done",
  shared: "Done for the whole fleet",
  degraded: "Only this instance has it: the store is out of reach. The rest follow once it is back, unless this instance stops first",
};
let outcomeTimer = 0;

// Cards move as their state changes, so each press is confirmed by name.
function confirmControl(button) {
  const { dataset, ariaLabel: subject } = button.parentElement;
  const verb = button.textContent;
  setText(byId("question"), `${verb}?`);
  setText(byId("subject"), subject);
  setText(byId("effect"), effects[button.value]);
  setText(byId("reach"), button.closest("article").querySelector(".reach").textContent);
  setText(byId("proceed"), verb);
  byId("proceed").onclick = () => {
    byId("confirm").close();
    sendControl({ target: dataset.key, action: button.value }, `${verb}: ${subject}`);
  };
  byId("confirm").showModal();
}

async function sendControl(form, what) {
  let outcome;
  try {
    const { sharing } = await (await request("", { method: "POST", body: new URLSearchParams(form) })).json();
    outcome = receipts[sharing];
  } catch (error) {
    // A request that got no answer may still have arrived.
    outcome = `${error.name === "Error" ? "Not done" : "Not confirmed"} (${explain(error)})`;
  }
  setText(byId("outcome"), `${outcome}. ${what}`);
  clearTimeout(outcomeTimer);
  outcomeTimer = setTimeout(() => setText(byId("outcome"), ""), outcome.startsWith("Done") ? 10000 : 60000);
  poll();
}

cards.addEventListener("click", ({ target }) => target.matches(".controls button") && confirmControl(target));
byId("cancel").addEventListener("click", () => byId("confirm").close());
byId("filter").addEventListener("input", () => turnTo(0));
byId("census").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  byId("filter").value = byId("filter").value === target.value ? "" : target.value;
  turnTo(0);
});
byId("previous").addEventListener("click", () => turnTo(Math.max(page - 1, 0)));
byId("next").addEventListener("click", () => turnTo(page + 1));
byId("freeze").addEventListener("click", () => {
  frozen = !frozen;
  if (!frozen) return poll();
  clearTimeout(timer);
  polls++; // drops an answer that is on its way
  showFeed();
});
document.addEventListener("visibilitychange", () => !document.hidden && !frozen && poll());
setInterval(tick, 250);
poll();
