// The chat page's controls, as a visitor sees and uses them.

export const REPLY_TOKENS = 6;

export function squeeze(text) {
  return text.replace(/\s+/g, ' ').trim();
}

export class Visitor {
  /** `models` has the folder of each id that the hub serves. */
  constructor(page, hub, models) {
    Object.assign(this, { page, hub, models });
    this.settings = page.getByRole('complementary', { name: 'Settings' });
    this.source = page.getByLabel('Hugging Face id or URL');
    this.message = page.getByRole('textbox', { name: 'Message' });
    this.status = page.getByRole('list', { name: 'Model in use' });
    this.lastTurn = page.getByRole('article').last();
  }

  button(name, within = this.page) {
    return within.getByRole('button', { name, exact: true });
  }

  see(text, within = this.page) {
    return within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  seeAlert(text) {
    return this.see(text, this.page.getByRole('alert'));
  }

  async choose(id, device) {
    await this.source.fill(`${this.hub.url}/${id}/resolve/main`);
    await this.source.press('Enter');
    await this.useDevice(device);
    await this.see(/kB to download/, this.settings);
  }

  async pickFolder(id, device) {
    const chooser = this.page.waitForEvent('filechooser');
    await this.button('Open a local folder').click();
    await (await chooser).setFiles(this.models[id]);
    await this.useDevice(device);
    await this.see('Nothing to download', this.settings);
  }

  useDevice(name) {
    return this.settings.getByRole('radio', { name }).check();
  }

  startLoading() {
    return this.settings.getByRole('button', { name: /^(Download and load|Load)$/ }).click();
  }

  async load() {
    await this.startLoading();
    await this.waitForModel();
  }

  waitForModel() {
    return this.button('Loaded').waitFor();
  }

  /** An empty `maxTokens` gives a reply that goes on until it is stopped. */
  async send(text, { maxTokens = REPLY_TOKENS, thinking = false } = {}) {
    await this.page.getByLabel('Max tokens').fill(`${maxTokens}`);
    await this.page.getByLabel('Think before answering').setChecked(thinking);
    await this.message.fill(text);
    await this.message.press('Enter');
  }

  async ask(text, options) {
    await this.send(text, options);
    return this.answerAtMaxTokens();
  }

  async answerAtMaxTokens() {
    await this.see('Reached max tokens', this.lastTurn);
    return squeeze(await this.lastTurn.locator('.answer').innerText());
  }

  /**
   * Runs `fault` first in each worker that starts, until the result is called. Chromium lets such a
   * worker reach no hub on loopback.
   */
  async breakWorkers(fault) {
    await this.page.route('**/worker-*.js', async (route) => {
      const response = await route.fetch();
      await route.fulfill({ response, body: `(${fault})();${await response.text()}` });
    });
    // A worker that the page has already given up on may still be waiting for its script.
    return () => this.page.unrouteAll({ behavior: 'ignoreErrors' });
  }

  /** The same page in another tab of the same profile. */
  async openTab() {
    const page = await this.page.context().newPage();
    await page.goto(this.page.url());
    return new Visitor(page, this.hub, this.models);
  }

  field(name) {
    return this.settings.getByRole('spinbutton', { name });
  }

  prompts() {
    return this.page.locator('.prompt').allInnerTexts();
  }
}
