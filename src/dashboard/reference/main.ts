declare const SwaggerUIBundle: (options: object) => void;

// Swagger UI's script runs after this one, and before this event.
addEventListener("DOMContentLoaded", () =>
  SwaggerUIBundle({
    dom_id: "#reference",
    url: "/openapi.json",
    tryItOutEnabled: true,
    // Opens on the fields and their descriptions, not on a made-up example.
    defaultModelRendering: "model",
    defaultModelExpandDepth: 2,
    // The list of all schemas starts closed, since drawing it slows every click.
    defaultModelsExpandDepth: 0,
  }),
);
