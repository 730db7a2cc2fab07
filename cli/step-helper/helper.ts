import type { Duplex } from "node:stream";
import type { Signal } from "../../events/names.ts";
import { type HelperOrder, type HelperSetup, RECORDS_DESCRIPTOR } from "../../events/step-helper.ts";
import {
  CallerMessage,
  type ChannelToCaller,
  type Invitation,
  SILENCE_MS,
} from "../../events/step-messages.ts";
import { messageOf } from "../../shared/input-error.ts";
import { Channel } from "../../shared/system/channel.ts";
import { MINUTE_MS } from "../../shared/units.ts";
import type { Activity } from "./activity.ts";
import { ABANDONED, type Reservation, StepLedger } from "./ledger.ts";
import { LocalStep } from "./local-step.ts";
import type { Starter } from "./starter.ts";
import { isAcknowledged } from "./tcp-peer.ts";

/** One member's side of its attempt's steps. */
export class StepHelper {
  readonly ledger: StepLedger | null;
  private readonly callers = new Map<ChannelToCaller, { step?: LocalStep }>();
  /** The answers to recent orders, which may be delivered again. */
  private readonly answers = new Map<string, Promise<string | null>>();
  private isEnding = false;

  constructor(
    readonly setup: HelperSetup,
    private readonly starter: Starter,
    private readonly activity: Activity,
  ) {
    this.ledger = setup.ref.member === 0 ? new StepLedger(setup, RECORDS_DESCRIPTOR) : null;
  }

  /** Resolves with why the order could not be carried out, or with null. */
  async obey(order: HelperOrder): Promise<string | null> {
    switch (order.type) {
      case "invite":
        return this.accept(order.invitation);
      case "signal-step":
        return this.once(order.id, async () =>
          this.ledger?.signal(order.step, order.signal) ? null : `step ${order.step} is not running`,
        );
      case "signal-tasks":
        this.signalTasks(order.signal);
        return null;
      case "job-ending":
        this.noteEnding();
        return null;
      case "resized":
        Object.assign(this.setup, { allocation: order.allocation, details: order.details });
        this.ledger?.reviewWaiting();
        return null;
      case "ping":
        return null;
    }
  }

  noteEnding(): void {
    if (this.isEnding) return;
    this.isEnding = true;
    this.ledger?.refuseNewSteps();
    for (const [channel, { step }] of this.callers) {
      step?.noteJobEnding();
      channel.send({ type: "job-ending" });
    }
  }

  /** Serves one step's caller. When the connection goes, for whatever reason, the step's tasks are killed. */
  serve(connection: Duplex, callerAddress: string): ChannelToCaller {
    const channel: ChannelToCaller = new Channel(connection, (message) => CallerMessage.parse(message));
    const caller: { step?: LocalStep; reservation?: Reservation } = {};
    const leave = this.activity.hold();
    this.callers.set(channel, caller);
    channel.onMessage = (message) => {
      if (message.type === "reserve" && !caller.reservation) {
        caller.reservation = { request: message.request, tell: (news) => channel.send(news) };
        this.ledger?.reserve(caller.reservation);
      } else if (message.type === "start" && !caller.step) {
        caller.step = new LocalStep(this.setup, this.starter, channel, message);
        if (this.isEnding) caller.step.signal("KILL");
      } else if (message.type === "signal") caller.step?.signal(message.signal);
      else if (message.type === "resize") caller.step?.resize(message.task, message.size);
      else if (message.type === "close") {
        if (caller.reservation) this.ledger?.release(caller.reservation, message.outcome);
        channel.send({ type: "closed" });
      } else if (message.type === "keep") leave();
      else if (message.type === "invite") {
        const { invitation } = message;
        void this.accept(invitation).then((refusal) =>
          channel.send({ type: "answer", id: invitation.id, refusal }),
        );
      }
    };
    void channel.closed.then(async () => {
      caller.step?.signal("KILL");
      await caller.step?.done;
      if (caller.reservation) this.ledger?.release(caller.reservation, ABANDONED);
      this.callers.delete(channel);
      leave();
    });
    channel.send({ type: "hello", details: this.setup.details, callerAddress });
    return channel;
  }

  private signalTasks(signal: Signal): void {
    for (const { step } of this.callers.values()) step?.signal(signal);
  }

  private accept(invitation: Invitation): Promise<string | null> {
    return this.once(invitation.id, async () => {
      const leave = this.activity.hold();
      try {
        const socket = await (await import("./dial.ts")).dial(invitation, this.setup.ref.member);
        this.serve(socket, socket.remoteAddress ?? "").closeOnSilence(SILENCE_MS, () =>
          isAcknowledged(socket),
        );
        return null;
      } catch (error) {
        const fix = "BERTH_CALLER_ADDRESS and BERTH_CALLER_PORTS say where hosts may reach it";
        return `${this.setup.details.variables.BERTH_HOST} ${messageOf(error)}; ${fix}`;
      } finally {
        leave();
      }
    });
  }

  private once(id: string, work: () => Promise<string | null>): Promise<string | null> {
    const known = this.answers.get(id);
    if (known) return known;
    const answer = work();
    this.answers.set(id, answer);
    setTimeout(() => this.answers.delete(id), MINUTE_MS);
    return answer;
  }
}
