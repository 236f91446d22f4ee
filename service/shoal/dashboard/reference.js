// The API reference: Swagger UI over the service's OpenAPI document.

const spec = await (await fetch("openapi.json")).json();

window.SwaggerUIBundle({
  dom_id: "#reference",
  // Behind a proxy, the service's paths start where this page is.
  spec: { ...spec, servers: [{ url: new URL(".", location.href).href.slice(0, -1) }] },
  deepLinking: true,
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
});
