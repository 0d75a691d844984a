// A line over time, from zero up to its own peak. The stylesheet gives its size.

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function plot(label, samples) {
  const values = samples.length > 1 ? samples : [samples[0] ?? 0, samples[0] ?? 0];
  const peak = Math.max(...values);
  const points = values.map((value, index) => `${(100 * index) / (values.length - 1)},${100 - (100 * value) / (peak || 1)}`);
  return svg(
    "svg",
    { class: "plot", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${label}, at most ${peak}` },
    svg("polygon", { points: `0,100 ${points.join(" ")} 100,100` }),
    svg("polyline", { points: points.join(" ") }),
  );
}
