// Writing figures as text, and text into the page without disturbing the reader.

const byId = (id) => document.getElementById(id);

const count = new Intl.NumberFormat("en").format;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 }).format;

function failureRate({ successes, failures }) {
  if (successes + failures === 0) return "–";
  const rate = (100 * failures) / (successes + failures);
  // 0% and 100% are kept for none and all.
  if (failures > 0 && rate < 0.1) return "<0.1%";
  if (successes > 0 && rate > 99.9) return ">99.9%";
  return `${Number(rate.toFixed(1))}%`;
}

function latency(microseconds) {
  return microseconds < 995e3 ? `${rounded(microseconds / 1e3)} ms` : `${rounded(microseconds / 1e6)} s`;
}

function duration(milliseconds) {
  const s = Math.max(Math.ceil(milliseconds / 1000), 0);
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor(s / 3600) % 24} h`;
}

const timeOfDay = (time) => `${time.slice(11, 19)} UTC`;

// Text that is the same is left alone, which keeps a selection in it.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function inUse(element) {
  const selection = getSelection();
  return element.contains(document.activeElement) || (!selection.isCollapsed && element.contains(selection.anchorNode));
}

// setList gives parent one child for each item: the one it had for the same
// key, or else a new copy of the template.
function setList(parent, template, items, keyOf, fill) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const children = items.map((item) => {
    const key = keyOf(item);
    const child = old.get(key) ?? document.importNode(byId(template).content.firstElementChild, true);
    old.delete(key);
    child.dataset.key = key;
    fill(child, item);
    return child;
  });
  for (const child of old.values()) child.remove();
  arrange(parent, children);
}

// Moving an element takes the focus and the selection out of it, so those in
// use stay where they are and the rest move around them.
function arrange(parent, children) {
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child !== next && inUse(child)) {
      while (next !== child) {
        if (inUse(next)) break;
        const passed = next;
        next = next.nextElementSibling;
        parent.append(passed);
      }
    }
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

