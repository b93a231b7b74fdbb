// Reading counts, rates and samples out of the API's statistics.

/** @type {(stats: Stats, name: string) => Details | undefined} */
const details = (stats, name) => Reflect.get(stats ?? {}, `${name}_details`);

/** @type {(stats: Stats, name: string) => number} */
export const total = (stats, name) => Reflect.get(stats ?? {}, name) ?? 0;

/** @type {(stats: Stats, name: string) => number} */
export const rate = (stats, name) => details(stats, name)?.rate ?? 0;

/** Oldest first. @type {(stats: Stats, name: string) => NonNullable<Details["samples"]>} */
export const samples = (stats, name) => details(stats, name)?.samples?.toReversed() ?? [];

/** How much a count grew from each sample to the next. @type {(stats: Stats, name: string) => number[]} */
export function growth(stats, name) {
  const all = samples(stats, name);
  return all.slice(1).map(({ sample }, index) => Math.max(0, sample - all[index].sample));
}
