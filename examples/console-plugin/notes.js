// One addition to a slot of each kind.

export default function ({ add, api, html, useAction, useQuery }) {
  function Note({ run }) {
    const path = `/plugins/notes/${run.id}`;
    const note = useQuery(path).data;
    const save = useAction(async (event) => {
      event.preventDefault();
      await api("PUT", path, { text: event.target.elements.text.value });
      event.target.reset();
    });
    return html`<section class="card">
      <header><h2>Note</h2></header>
      <div class="pad stack">
        ${note && html`<p>${note.text} <span class="muted">by ${note.by}</span></p>`}
        <form class="row" onSubmit=${save.run}>
          <input class="grow" name="text" aria-label="Note" required />
          <button disabled=${save.busy}>Save</button>
        </form>
        ${save.error && html`<p role="alert">${save.error.message}</p>`}
      </div>
    </section>`;
  }

  add("run.panel", { view: Note });
  add("brand", { view: () => html`<strong>On call</strong>` });
  add("tool.call", { key: "sleep", view: ({ args }) => html`<p>A nap of ${args.seconds} s</p>` });
  add("tool.result", {
    when: ({ tool }) => tool === "sleep",
    view: ({ result }) => html`<p>Awake again. ${result.text}</p>`,
  });
}
