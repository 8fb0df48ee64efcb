// A frozen page has all its cards, and filters and pages them itself.

// freeze returns every card that it can get. Those in view keep the figures that they have.
async function freeze(view) {
  const all = await request("?get=live&frozen").then((response) => response.json()).catch(() => ({ cards: [] }));
  return [...new Map([...all.cards, ...view.cards].map((card) => [card.id, card])).values()];
}

const searchable = (text) => text.replace(/\p{Cf}/gu, "").toLowerCase();

// frozenPage answers as the server would have at the time of view.
function frozenPage(view, all, filter, wanted) {
  const words = searchable(filter).split(/\s+/).filter(Boolean);
  const found = all.filter((card) => words.every((word) => card.about.includes(word) || card.terms.includes(word.replace(/^is:/, ""))));
  const page = Math.min(wanted, Math.floor(Math.max(found.length - 1, 0) / view.pageSize));
  const cards = found.slice(page * view.pageSize, (page + 1) * view.pageSize);
  return { ...view, cards, page, matches: found.length, leftOut: circuitsIn(view.census) - all.length };
}

