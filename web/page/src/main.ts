import { ChatView } from './chat/view.js';
import { ignoreSecondClicks } from './double-click.js';
import { startKernelsView } from './kernels/view.js';
import { startSettingsPanel } from './settings-panel.js';

function showView(): void {
  const name = location.hash === '#kernels' ? 'kernels' : 'chat';
  for (const part of document.querySelectorAll<HTMLElement>('[data-view]')) {
    part.hidden = part.dataset.view !== name;
  }
  for (const link of document.querySelectorAll<HTMLAnchorElement>('nav a')) {
    link.setAttribute('aria-current', link.hash === `#${name}` ? 'page' : 'false');
  }
}

ignoreSecondClicks();
new ChatView().start();
startKernelsView();
startSettingsPanel();
addEventListener('hashchange', showView);
showView();
