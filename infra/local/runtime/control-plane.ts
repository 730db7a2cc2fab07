import { putEvents } from "../../../events/put-events.ts";
import { startHandlers } from "../../../functions/index.ts";
import type { Log } from "../../../shared/log.ts";
import { SECOND_MS } from "../../../shared/units.ts";
import type { Store } from "../../../store/store.ts";
import { BUS, connectionAt, QUEUES, queueUrl } from "../names.ts";
import { LocalProvider } from "../provider.ts";
import type { BusEvent } from "../services/bus.ts";
import { startServices } from "../services/embedded.ts";
import { recording } from "../services/recording.ts";
import { type LocalState, pathsIn } from "../state.ts";
import { directClients } from "./direct-clients.ts";
import { Inbox } from "./inbox.ts";
import { Wiring } from "./wiring.ts";

export interface ControlPlane {
  port: number;
  store: Store;
  /** Whether no event or message is in hand. */
  isIdle(): boolean;
  stop(): Promise<void>;
}

const FINISH_WITHIN_MS = 5 * SECOND_MS;

/** The services, and the handlers that they invoke. */
export async function startControlPlane(
  home: string,
  state: LocalState,
  log: Log,
  recordTo?: string,
): Promise<ControlPlane> {
  const route = (event: BusEvent) => {
    wiring.route(event);
    provider.take(event);
  };
  const { port, service, queues, store, close } = await startServices({
    ...state,
    home,
    log,
    route,
    recordTo,
  });

  const { tickMs, ...timing } = state.timing;
  const settings = { ...connectionAt(port, undefined), factsQueueUrl: queueUrl(port, QUEUES.facts), timing };
  const clients = directClients(recording(service, recordTo, "functions"));
  const handlers = startHandlers(settings, log, clients);
  const { inbox, deadLetters } = pathsIn(home);
  const wiring: Wiring = new Wiring({
    handlers,
    queues,
    inbox: new Inbox(inbox),
    deadLetterFile: deadLetters,
    tickMs,
    // The tick judges silence only while it comes well within that time itself.
    quietTickMs: Math.min(10 * tickMs, timing.silentAfterMs / 5),
    log,
  });
  const { events } = directClients(service);
  const provider: LocalProvider = new LocalProvider({
    home,
    state: { ...state, port },
    store,
    answer: (source, event) => putEvents(events, { bus: BUS, source }, [event]),
    log,
  });
  wiring.start();

  return { port, store, isIdle: () => wiring.idle, stop: () => wiring.stop(FINISH_WITHIN_MS).then(close) };
}
