// Reading the service's OpenAPI description.

import { get } from "./api.js";

export const readDescription = () => get("/openapi.json");

/** The schema behind a reference. */
export function resolve(description, schema) {
  const name = schema?.$ref?.split("/").at(-1);
  return name
    ? { ...description.components.schemas[name], ...schema, $ref: undefined, name }
    : schema;
}

/** What a schema may be, other than null: itself, or each member of its union. */
export function variants(description, schema) {
  const own = resolve(description, schema);
  const members = own.anyOf ?? own.oneOf;
  if (!members) return own.type === "null" ? [] : [own];
  return members.flatMap((member) => variants(description, member));
}
