// The views of other plugins: a paragraph, or a small table.
function paragraphs(holder, { lines }) {
  holder.append(...lines.map((line) => element("p", {}, line)));
}

function smallTable(holder, { columns, rows }) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const table = element("table", {}, row("th", columns), ...rows.map((cells) => row("td", cells)));
  holder.append(element("div", { class: "small-table" }, table));
}
