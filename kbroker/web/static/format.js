export const count = (number) => number.toLocaleString("en-US");
export const plural = (number, noun) => (number === 1 ? noun : `${noun}s`);

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(ms) {
  const units = [[86_400_000, "day"], [3_600_000, "hour"], [60_000, "minute"], [1000, "second"], [1, "millisecond"]];
  const [unitMs, unit] = units.find(([each]) => ms >= each) ?? units.at(-1);
  const number = Math.round((10 * ms) / unitMs) / 10;
  return `${count(number)} ${plural(number, unit)}`;
}

// In the browser's time zone. A producer may stamp a record with any number.
export function moment(ms) {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  if (ms < 0 || Number.isNaN(local.getTime())) return ms === -1 ? "no timestamp" : `${ms} ms`;
  return local.toISOString().slice(0, -1).replace("T", " ");
}

export function ago(ms) {
  const seconds = Math.max(0, Math.round((Date.now() - ms) / 1000));
  if (seconds < 120) return `${seconds} s ago`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}
