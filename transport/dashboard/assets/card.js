// One circuit's card.

const conditions = {
  "open": { badge: "Open", census: "open" },
  "half-open": { badge: "Half-open", census: "half-open" },
  "failing": { badge: "Closed, failing", census: "failing" },
  "stalled": { badge: "Closed, stalled", census: "stalled" },
  "forced-closed": { badge: "Closed by hand", census: "forced closed" },
  "throttled": { badge: "Closed, throttled", census: "throttled" },
  "degraded": { badge: "Closed, degraded", census: "degraded" },
  "closed": { badge: "Closed", census: "closed" },
  "unused": { badge: "Unused", census: "unused" },
};

const states = { OPEN: "Open", HALF_OPEN: "Half-open", CLOSED: "Closed" };

const countOf = (card, label) => card.counts.find((c) => c.label === label).value;

const fullName = (card) => (card.key ? `${card.name}, ${card.key}` : card.name);

function story(card) {
  switch (card.condition) {
    case "open":
      if (card.forced) return "Forced open: refusing calls until released.";
      return `Refusing calls (${card.transitions.find((t) => t.to === "OPEN")?.cause ?? "cause unknown"}).`;
    case "half-open":
      return "Letting probes through, refusing the rest.";
    case "failing":
      if (card.forced) return "Recent calls failed, but it is forced closed.";
      return card.breaker ? "Recent calls failed; the breaker has not tripped." : "Recent calls failed. There is no breaker.";
    case "stalled":
      return `${count(card.underWay)} calls are under way, and none has ended for far longer than usual.`;
    case "forced-closed":
      return "Forced closed: admitting every call until released.";
    case "throttled":
      if (card.pausedFor > 0) return "The vendor asked for a pause.";
      return card.queued > 0 ? "Attempts are waiting their turn." : "Most calls end in a 429, a limit or a cancellation.";
    case "degraded":
      return "The shared store is out of reach.";
    case "unused":
      return "No calls yet.";
    default:
      return card.minute.successes > 0 ? "Calls are going through." : "Quiet in the last minute.";
  }
}

// elapsed is the time since the poll.
function showCountdown(element, card, elapsed) {
  let text = "";
  if (card.openFor > 0) text = `${card.alert ? "Closes" : "Next probe"} in ${duration(card.openFor - elapsed)}`;
  else if (card.pausedFor > 0) text = `Resumes in ${duration(card.pausedFor - elapsed)}`;
  setText(element.querySelector(".countdown"), text);
}

function tags(card) {
  return [
    { id: "shared", text: card.sharing === "shared" && "Shared" },
    { id: "degraded", text: card.sharing === "degraded" && "Not shared: using local state", warn: true },
    { id: "period", text: card.period && `Schedule ${card.period}` },
    { id: "breaker", text: !card.breaker && "No breaker" },
    { id: "slots", text: card.concurrency > 0 && `${count(card.inFlight)} of ${count(card.concurrency)} in flight` },
    { id: "underWay", text: card.concurrency === 0 && card.underWay > 0 && `${count(card.underWay)} in flight` },
    { id: "queued", text: card.queued > 0 && `${count(card.queued)} queued`, warn: true },
    { id: "paused", text: card.pausedFor > 0 && "Paused", warn: true },
  ].filter((tag) => tag.text);
}

function setPairs(list, pairs, template = "pair") {
  setList(list, template, pairs, ([term]) => term, (row, [term, value]) => {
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

function showTransitions(list, transitions) {
  // Two can share an instant, so each key counts the earlier ones at its time.
  const keyOf = (t) => `${t.time} ${transitions.slice(transitions.indexOf(t)).filter((u) => u.time === t.time).length}`;
  setList(list, "transition", transitions, keyOf, (row, t) => {
    setText(row.querySelector("b"), states[t.to]);
    setText(row.querySelector(".cause"), t.cause);
    setText(row.querySelector(".age"), `${duration(t.age)} ago`);
    const time = row.querySelector("time");
    time.dateTime = time.title = t.time;
    setText(time, `${t.time.slice(11, 19)} UTC`);
  });
}

// A guard's only circuit, if it has no key, stands for the whole guard.
function targets(card) {
  const guard = { id: card.guardId, label: "Whole guard", subject: `${card.name}: every circuit, present and future` };
  if (card.peers === 1 && card.key === "") return [guard];
  return [{ id: card.id, label: "This circuit", subject: fullName(card) }, guard];
}

const reaches = {
  local: "Acts on this instance only.",
  shared: "Acts on the whole fleet: every instance that shares the store.",
  degraded: "The store is out of reach. Acts on this instance now, and on the whole fleet once the store is back.",
};

function showControls(element, list) {
  setList(element, "controls", list, (target) => target.id, (group, target) => {
    setText(group.firstElementChild, target.label);
    group.ariaLabel = target.subject;
  });
}

function showCard(element, card, controls) {
  const part = (selector) => element.querySelector(selector);
  element.dataset.condition = card.condition;
  setText(part(".name"), card.name);
  setText(part(".key"), card.key);
  setText(part(".badge"), conditions[card.condition].badge);
  setText(part(".doing"), story(card));
  showCountdown(element, card, 0);
  setList(part(".tags"), "tag", tags(card), (tag) => tag.id, (item, tag) => {
    setText(item, tag.text);
    item.classList.toggle("warn", tag.warn === true);
  });
  drawCharts(element, card);
  part("summary").ariaLabel = `Details of ${fullName(card)}`;
  showCounters(element, card);
  const policy = card.policy.map(({ section, text }) => [section, text]);
  setPairs(part(".policy"), card.period ? [["Schedule", card.period], ...policy] : policy);
  showTransitions(part(".transitions"), card.transitions);
  showControls(part(".controls"), controls ? targets(card) : []);
  setText(part(".reach"), controls ? reaches[card.sharing] : "");
}

