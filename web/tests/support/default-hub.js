// The page has no setting for the hub's address, so a test changes it on its way to the worker.

/** From here on, ids lead to the visitor's hub on loopback. It reloads the page. */
export async function standInForDefaultHub({ page, hub }) {
  await page.addInitScript((endpoint) => {
    const { postMessage } = Worker.prototype;
    Worker.prototype.postMessage = function (message) {
      const { locator } = message.request ?? {};
      if (locator?.endpoint === 'https://huggingface.co/') locator.endpoint = endpoint;
      postMessage.call(this, message);
    };
  }, `${hub.url}/`);
  await page.reload();
}
