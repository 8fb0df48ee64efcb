// One circuit's card.

// "would" marks what a guard that only observes does not do, and "partly" what can apply to only some calls.
const conditions = {
  "open": { badge: "Open", census: "open", would: true, partly: true },
  "holding": { badge: "Holding", census: "holding", would: true },
  "hanging": { badge: "Hanging", census: "hanging" },
  "errors": { badge: "Errors", census: "with errors" },
  "throttled": { badge: "Throttled", census: "throttled" },
  "half-open": { badge: "Half-open", census: "half-open", would: true, partly: true },
  "forced-closed": { badge: "Closed by hand", census: "forced closed" },
  "degraded": { badge: "Closed, degraded", census: "degraded" },
  "closed": { badge: "Closed", census: "closed" },
  "unused": { badge: "Unused", census: "unused" },
};

const states = { OPEN: "Open", HALF_OPEN: "Half-open", CLOSED: "Closed" };

const qualified = (applies, prefix, text) => (applies ? `${prefix} ${text.toLowerCase()}` : text);

function badge(card) {
  const { badge, would, partly } = conditions[card.condition];
  return qualified(would && card.observing, "Would be", qualified(partly && card.partly, "Partly", badge));
}

const countOf = (card, label) => card.counts.find((c) => c.label === label).value;

const fullName = (card) => (card.key ? `${card.name}, ${card.key}` : card.name);

// elapsed is the time since the poll.
function showCountdown(element, card, elapsed) {
  const words = (acting, observing) => (card.observing ? observing : acting);
  let text = "";
  if (card.openFor > 0) text = `${card.alert ? words("Closes", "Would close") : words("Next probe", "Would probe")} in ${duration(card.openFor - elapsed)}`;
  else if (card.pausedFor > 0) text = `${words("Resumes", "Would resume")} in ${duration(card.pausedFor - elapsed)}`;
  setText(element.querySelector(".countdown"), text);
}

function tags(card) {
  return [
    { id: "observing", text: card.observing && "Only observing: every call goes out as it is", warn: true },
    { id: "shared", text: card.sharing === "shared" && "Shared" },
    { id: "degraded", text: card.sharing === "degraded" && "Not shared: using local state", warn: true },
    { id: "period", text: card.period && `Schedule ${card.period}` },
    { id: "breaker", text: !card.breaker && "No breaker" },
    { id: "slots", text: card.concurrency > 0 && `${count(card.inFlight)} of ${count(card.concurrency)} in flight` },
    { id: "underWay", text: card.concurrency === 0 && card.underWay > 0 && `${count(card.underWay)} in flight` },
    { id: "held", text: card.held > 0 && `${count(card.held)} waiting`, warn: true },
    { id: "queued", text: card.queued > 0 && `${count(card.queued)} queued`, warn: true },
    { id: "paused", text: card.pausedFor > 0 && qualified(card.observing, "Would be", "Paused"), warn: true },
  ].filter((tag) => tag.text);
}

function setPairs(list, pairs, template = "pair") {
  setList(list, template, pairs, (pair) => pairs.indexOf(pair).toString(), (row, [term, value]) => {
    setText(row.firstElementChild, term);
    setText(row.lastElementChild, value);
  });
}

function showCounters(element, card) {
  const counters = card.counts.map(({ label, value }) => [label, count(value)]);
  setPairs(element.querySelector(".counters"), [...counters, ["Failure rate", failureRate({ successes: countOf(card, "Succeeded"), failures: countOf(card, "Failed") })]]);
  const notable = counters.filter(([label, value]) => value !== "0" && label !== "Succeeded");
  setPairs(element.querySelector(".totals"), notable, "total");
}

// showMoments fills a list of things that each have a time, newest first.
function showMoments(list, template, moments, fill) {
  // Two can share an instant, so each key counts the earlier ones at its time.
  const keyOf = (m) => `${m.time} ${moments.slice(moments.indexOf(m)).filter((other) => other.time === m.time).length}`;
  setList(list, template, moments, keyOf, (row, moment) => {
    setText(row.querySelector(".age"), `${duration(moment.age)} ago`);
    const time = row.querySelector("time");
    time.dateTime = time.title = moment.time;
    setText(time, timeOfDay(moment.time));
    fill(row, moment);
  });
}

function showPast(element, card) {
  showMoments(element.querySelector(".transitions"), "transition", card.transitions, (row, t) => {
    setText(row.querySelector("b"), qualified(t.observed, "Would be", states[t.to]));
    setText(row.querySelector(".cause"), t.part ? `${t.part}: ${t.cause}` : t.cause);
  });
  showMoments(element.querySelector(".reports"), "report", card.failures, (row, f) => setText(row.querySelector("pre"), f.report));
}

function showCard(element, card, controls) {
  const part = (selector) => element.querySelector(selector);
  element.dataset.condition = card.condition;
  element.classList.toggle("observing", card.observing);
  setText(part(".name"), card.name);
  setText(part(".key"), card.key);
  setText(part(".badge"), badge(card));
  setText(part(".doing"), card.doing);
  setPairs(part(".affected"), card.affected ?? []);
  setPairs(part(".causes"), card.causes ?? []);
  showCountdown(element, card, 0);
  setList(part(".tags"), "tag", tags(card), (tag) => tag.id, (item, tag) => {
    setText(item, tag.text);
    item.classList.toggle("warn", tag.warn === true);
  });
  drawCharts(element, card);
  part("summary").ariaLabel = `Details of ${fullName(card)}`;
  showCounters(element, card);
  setPairs(part(".policy"), card.period ? [["Schedule", card.period], ...card.policy] : card.policy);
  showPast(element, card);
  showControls(element, card, controls);
}

