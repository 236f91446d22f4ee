// JSON values that the browser keeps.

export const recall = (name, storage = localStorage) =>
  JSON.parse(storage.getItem(`shoal.${name}`));

export function keep(name, value, storage = localStorage) {
  storage.setItem(`shoal.${name}`, JSON.stringify(value));
  return value;
}
