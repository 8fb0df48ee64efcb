// A card's three charts. Each is 60 slots wide and 100 high, with y growing downwards.

const secondsPerSlot = 5;

const greatest = (points, value) => Math.max(0, ...points.map(value));

// lastMinute adds up the calls of the latest twelve slots.
function lastMinute(points) {
  const sum = (outcome) => points.reduce((n, p) => n + (p.slot >= 48 ? p[outcome] : 0), 0);
  return { successes: sum("successes"), failures: sum("failures"), ignored: sum("ignored"), rejects: sum("rejects") };
}

function bars(points, base, height) {
  return points.map((p) => `M${p.slot + 0.1} ${base}h.8v${height(p)}h-.8z`).join("");
}

// Each slot gets a level stroke, so that one on its own still shows.
function steps(points, share) {
  return points
    .map((p, i) => {
      const y = 97 - 94 * share(p);
      return points[i - 1]?.slot === p.slot - 1 ? `V${y}h1` : `M${p.slot} ${y}h1`;
    })
    .join("");
}

function draw(figure, { figures, scale, label, paths }) {
  figure.querySelectorAll("b").forEach((b, i) => setText(b, figures[i]));
  setText(figure.querySelector("small"), scale);
  figure.querySelector("svg").setAttribute("aria-label", label);
  for (const [name, d] of Object.entries(paths)) figure.querySelector(`.${name}`).setAttribute("d", d);
}

// Bad outcomes hang below the line, so that they stand out without colour.
function trafficChart(card, points) {
  const above = (p) => p.successes + p.ignored;
  const below = (p) => p.failures + p.rejects;
  const up = greatest(points, above);
  const down = greatest(points, below);
  const base = up + down > 0 ? 4 + (92 * up) / (up + down) : 96;
  const size = (calls) => (calls > 0 ? Math.max((92 * calls) / (up + down), 3) : 0);
  const peak = rounded(greatest(points, (p) => above(p) + below(p)) / secondsPerSlot);
  const sum = (outcome) => count(points.reduce((n, p) => n + p[outcome], 0));
  return {
    figures: [brief(above(lastMinute(points)) + below(lastMinute(points)))],
    scale: points.length > 0 ? `peak ${peak}/s` : "",
    label: `In 5 minutes: ${sum("successes")} succeeded, ${sum("failures")} failed, ${sum("rejects")} ${card.observing ? "would be refused" : "refused"}, ${sum("ignored")} ignored`,
    paths: {
      ignored: bars(points, base, (p) => -size(above(p))),
      successes: bars(points, base, (p) => -size(p.successes)),
      rejects: bars(points, base, (p) => size(below(p))),
      failures: bars(points, base, (p) => size(p.failures)),
      axis: `M0 ${base}h60`,
    },
  };
}

function rateChart(card, judged) {
  const share = (p) => p.failures / (p.successes + p.failures);
  const failed = judged.filter((p) => p.failures > 0);
  const worst = failed.length > 0 ? failureRate(failed.reduce((a, b) => (share(b) > share(a) ? b : a))) : "";
  return {
    figures: [failureRate(lastMinute(judged))],
    scale: worst && `peak ${worst}`,
    label: "Failure rate over 5 minutes",
    paths: {
      area: failed.map((p) => `M${p.slot} 97h1v${-94 * share(p)}h-1z`).join(""),
      share: steps(judged, share),
      threshold: card.threshold > 0 ? `M0 ${97 - 94 * card.threshold}h60` : "",
    },
  };
}

function latencyChart(judged) {
  const top = greatest(judged, (p) => p.p99);
  const latest = judged.at(-1);
  return {
    figures: latest ? [latency(latest.p50), latency(latest.p99)] : ["–", "–"],
    scale: latest ? `peak ${latency(top)}` : "",
    label: "Latency over 5 minutes",
    paths: { p50: steps(judged, (p) => p.p50 / top), p99: steps(judged, (p) => p.p99 / top) },
  };
}

function drawCharts(element, card) {
  const points = card.points.map(([slot, successes, failures, ignored, rejects, p50, p99]) => (
    { slot, successes, failures, ignored, rejects, p50, p99 }
  ));
  const judged = points.filter((p) => p.successes + p.failures > 0);
  draw(element.querySelector(".traffic"), trafficChart(card, points));
  draw(element.querySelector(".rate"), rateChart(card, judged));
  draw(element.querySelector(".latency"), latencyChart(judged));
}

