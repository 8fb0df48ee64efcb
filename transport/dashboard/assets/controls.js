// The buttons that force a circuit or release it.

// The second tap of a double tap must not confirm the first.
const timeToRead = 800;

// A guard's only circuit, if it has no key, stands for the whole guard.
function targets(card) {
  const guard = { id: card.guardId, label: "Whole guard", subject: `${card.name}: every circuit, present and future`, waiting: card.guardWaiting };
  if (card.peers === 1 && card.key === "") return [guard];
  return [{ id: card.id, label: "This circuit", subject: fullName(card), waiting: card.waiting }, guard];
}

const reaches = {
  local: "Acts on this instance only.",
  shared: "Acts on the whole fleet: every instance that shares the store.",
  degraded: "The store is out of reach. Acts on this instance now, and on the whole fleet once the store is back.",
};

function reach(card) {
  return [
    reaches[card.sharing],
    card.byFile && "The policy file keeps this circuit open, whatever is pressed.",
    card.observing && "While the guard only observes, no call is refused.",
  ].filter(Boolean).join(" ");
}

function showControls(element, card, enabled) {
  setList(element.querySelector(".controls"), "controls", enabled ? targets(card) : [], (target) => target.id, (group, target) => {
    setText(group.firstElementChild, target.label);
    group.ariaLabel = target.subject;
    group.dataset.waiting = target.waiting;
  });
  setText(element.querySelector(".reach"), enabled ? reach(card) : "");
}

const effects = {
  "force-open": "Every call will be refused until it is released.",
  "force-closed": "Every call will go out, however many fail, until it is released. That includes those being held.",
  "release": "It closes now, whether it was forced or has tripped, and goes back to the breaker with no failures on record.",
};
const receipts = {
  local: "Done",
  shared: "Done for the whole fleet",
  degraded: "Only this instance has it: the store is out of reach. The rest follow once it is back, unless this instance stops first",
};
let outcomeTimer = 0;
let readTimer = 0;

// Cards move as their state changes, so each press is confirmed by name.
function confirmControl(button) {
  const { dataset, ariaLabel: subject } = button.parentElement;
  const verb = button.textContent;
  setText(byId("question"), `${verb}?`);
  setText(byId("subject"), subject);
  const waiting = button.value === "force-open" ? Number(dataset.waiting) : 0;
  const ended = waiting > 0 ? ` That ends ${count(waiting)} waiting ${waiting === 1 ? "call" : "calls"} on this instance.` : "";
  setText(byId("effect"), effects[button.value] + ended);
  setText(byId("reach"), button.closest("article").querySelector(".reach").textContent);
  setText(byId("proceed"), verb);
  byId("proceed").onclick = () => {
    byId("confirm").close();
    sendControl({ target: dataset.key, action: button.value }, `${verb}: ${subject}`);
  };
  byId("proceed").disabled = true;
  clearTimeout(readTimer);
  readTimer = setTimeout(() => (byId("proceed").disabled = false), timeToRead);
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
  if (!frozen) poll();
}

byId("cards").addEventListener("click", ({ target }) => target.matches(".controls button") && confirmControl(target));
byId("cancel").addEventListener("click", () => byId("confirm").close());

