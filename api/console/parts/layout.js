// Where the steps of a workflow go: a column for each depth, and a lane for each edge that passes through a column.

export const NODE = { width: 164, height: 62 };
const [GAP_X, GAP_Y, LANE, MARGIN] = [38, 18, 4, 18];

const mean = (values) => values.reduce((total, value) => total + value, 0) / (values.length || 1);

function columnsOf(steps) {
  const [columns, nodes, edges] = [[], new Map(), []];
  const byName = new Map(steps.map((step) => [step.name, step]));
  const put = (node) => ((columns[node.depth] ??= []).push(node), node);
  function place(step) {
    if (!nodes.has(step)) {
      const earlier = step.after.filter((name) => byName.has(name)).map((name) => place(byName.get(name)));
      const node = put({
        step,
        height: NODE.height,
        depth: Math.max(-1, ...earlier.map(({ depth }) => depth)) + 1,
        from: [],
      });
      for (const start of earlier) {
        const way = [start];
        for (let depth = start.depth + 1; depth < node.depth; depth++)
          way.push(put({ depth, height: LANE, from: [way.at(-1)] }));
        node.from.push(way.at(-1));
        edges.push([...way, node]);
      }
      nodes.set(step, node);
    }
    return nodes.get(step);
  }
  steps.forEach(place);
  return { columns, edges };
}

function pathOf(way) {
  const legs = way.slice(1).map(({ x, middle, step }, index) => {
    const bend = x - GAP_X / 2;
    return `C${bend} ${way[index].middle} ${bend} ${middle} ${x} ${middle}${step ? "" : `h${NODE.width}`}`;
  });
  return `M${way[0].x + NODE.width} ${way[0].middle}${legs.join("")}`;
}

/** `{nodes: [{step, x, y}], edges: [{path, from, to}], width, height}` */
export function layOut(steps) {
  const { columns, edges } = columnsOf(steps);
  for (const column of columns) {
    // Each goes as near as it can to the level of what leads to it, which keeps edges from crossing.
    for (const node of column) node.wanted = mean(node.from.map(({ middle }) => middle));
    column.sort((one, other) => one.wanted - other.wanted);
    let floor = -Infinity;
    for (const node of column) {
      node.middle = Math.max(node.wanted, floor + node.height / 2);
      floor = node.middle + node.height / 2 + GAP_Y;
    }
    const steady = column.filter(({ step }) => step);
    const drift = mean(steady.map(({ middle, wanted }) => middle - wanted));
    for (const node of column) node.middle -= drift;
  }
  const all = columns.flat();
  const top = all.reduce((least, node) => Math.min(least, node.middle - node.height / 2), 0);
  for (const node of all) {
    node.middle += MARGIN - top;
    Object.assign(node, { x: MARGIN + node.depth * (NODE.width + GAP_X), y: node.middle - node.height / 2 });
  }
  return {
    nodes: all.filter(({ step }) => step),
    edges: edges.map((way) => ({ path: pathOf(way), from: way[0].step, to: way.at(-1).step })),
    width: 2 * MARGIN + columns.length * (NODE.width + GAP_X) - GAP_X,
    height: all.reduce((most, node) => Math.max(most, node.y + node.height), 0) + MARGIN,
  };
}
