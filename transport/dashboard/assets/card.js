// One circuit's card.

// "would" marks what a guard that only observes does not do, and "partly" what can apply to only some calls.
const conditions = {
  "open": { badge: "Open", census: "open", would: true, partly: true },
  "holding": { badge: "Holding", census: "holding", would: true, partly: true },
  "hanging": { badge: "Hanging", census: "hanging" },
  "errors": { badge: "Errors", census: "with errors" },
  "throttled": { badge: "Throttled", census: "throttled" },
  "queueing": { badge: "Queueing", census: "queueing" },
  "half-open": { badge: "Half-open", census: "half-open", would: true, partly: true },
  "resuming": { badge: "Resuming", census: "resuming" },
  "forced-closed": { badge: "Closed by hand", census: "forced closed" },
  "degraded": { badge: "Closed, degraded", census: "degraded" },
  "closed": { badge: "Closed", census: "closed" },
  "unused": { badge: "Unused", census: "unused" },
};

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
  const left = (time) => duration(time - elapsed);
  const next = card.alert ? words("Closes", "Would close") : words("Next probe", "Would probe");
  const sentences = [
    card.nextTry > 0 && `${next} in ${left(card.nextTry)}.`,
    card.nextTry === 0 && card.pausedFor > 0 && `${words("Resumes", "Would resume")} in ${left(card.pausedFor)}.`,
    card.giveUp > 0 && (card.giveUp > 2000 ? `Calls start to give up in ${left(card.giveUp)}.` : "Calls are giving up."),
  ];
  setText(element.querySelector(".countdown"), sentences.filter(Boolean).join(" "));
}

function tags(card) {
  return [
    { id: "observing", text: card.observing && "Only observing: every call goes out as it is, and figures are estimates", warn: true },
    { id: "forced", text: card.forced && card.condition !== "forced-closed" && "Forced closed", warn: true },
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

// The colon is text, and not style, so that it is copied.
const setLines = (list, lines) => setPairs(list, (lines ?? []).map(([term, text]) => [`${term}: `, text]));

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

function showFailures(list, failures) {
  // Two can share an instant, so each key counts the earlier ones at its time.
  const keyOf = (f) => `${f.time} ${failures.slice(failures.indexOf(f)).filter((other) => other.time === f.time).length}`;
  setList(list, "report", failures, keyOf, (row, failure) => {
    setText(row.querySelector(".age"), `${duration(failure.age)} ago`);
    const time = row.querySelector("time");
    time.dateTime = time.title = failure.time;
    setText(time, timeOfDay(failure.time));
    setText(row.querySelector("pre"), failure.report);
  });
}

function showCard(element, card, controls) {
  const part = (selector) => element.querySelector(selector);
  element.dataset.condition = card.condition;
  element.classList.toggle("observing", card.observing);
  setText(part(".name"), card.name);
  setText(part(".key"), card.key);
  setText(part(".badge"), badge(card));
  setText(part(".doing"), card.doing);
  for (const name of ["affected", "notes", "past"]) setLines(part(`.${name}`), card[name]);
  showCountdown(element, card, 0);
  setList(part(".tags"), "tag", tags(card), (tag) => tag.id, (item, tag) => {
    setText(item, tag.text);
    item.classList.toggle("warn", tag.warn === true);
  });
  drawCharts(element, card);
  part("summary").ariaLabel = `Details of ${fullName(card)}`;
  showCounters(element, card);
  setPairs(part(".policy"), card.period ? [["Schedule", card.period], ...card.policy] : card.policy);
  showFailures(part(".reports"), card.failures);
  showControls(element, card, controls);
}

