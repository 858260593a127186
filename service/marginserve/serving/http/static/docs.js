// Where keys guard the models, the document names them only to a caller with one. So it is read again on authorising.
const rereadWithKey = (system) => ({
  statePlugins: {
    auth: {
      wrapActions: {
        authorize: (original) => (schemes) => {
          original(schemes);
          const key = Object.values(schemes)[0].value;
          fetch("openapi.json", { headers: { "X-API-Key": key } })
            .then((reply) => reply.text())
            .then(system.specActions.updateSpec);
        },
      },
    },
  },
});

// With no validatorUrl, Swagger UI would send the document's address to an outside service.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#api", validatorUrl: null, tryItOutEnabled: true, plugins: [rereadWithKey] });
