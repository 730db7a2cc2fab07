import { describeGuests, isMaintenance } from "../../../shared/scheduler/calendar/window.ts";
import "./schedule.css";
import { Link } from "wouter";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../../shared/units.ts";
import type { Bar } from "../../server/schedule.ts";
import { type Answer, useRead } from "../api.ts";
import { colourOf, counted, dateTime, hostPath, jobPath, tinted } from "../format.ts";
import { useAddress, useIsNarrow, useLongList, useNow, useTitle, useTotal } from "../hooks.ts";
import { NoHosts } from "../hosts/hosts-screen.tsx";
import { Loading } from "../parts/basics.tsx";
import { Choice, chosenOf, Filter, SearchBox } from "../parts/controls.tsx";
import { STATES, StateBadge } from "../parts/state.tsx";
import { extentOf, placeOf, type Span, TimeAxis } from "../parts/time-axis.tsx";

const SPANS_MS = { "1h": HOUR_MS, "12h": 12 * HOUR_MS, "2d": 2 * DAY_MS, "7d": 7 * DAY_MS };
const SPAN_TITLES = { "1h": "Hour", "12h": "12 hours", "2d": "2 days", "7d": "Week" };
/** How much of the axis lies in the past. */
const PAST = 1 / 6;
const MAX_LANES = 12;
const LANE_PX = 24;

/** Puts each bar in the first lane in which it overlaps no other. */
function lanesOf(bars: readonly Bar[], now: number): { bar: Bar; lane: number; to: number }[] {
  const ends: number[] = [];
  return bars
    .toSorted((a, b) => a.from - b.from)
    .map((bar) => {
      // A job that is past its limit still holds its place until it has stopped.
      const to = Math.max(bar.to ?? Infinity, STATES[bar.state].tone === "busy" ? now : 0);
      const free = ends.findIndex((end) => end <= bar.from);
      const lane = free < 0 ? ends.length : free;
      ends[lane] = to;
      return { bar, lane, to };
    });
}

interface TrackProps {
  bars: readonly Bar[];
  axis: Span;
  now: number;
  reservations?: Answer<"reservations">;
  isExpected?: boolean;
}

function Track({ bars, axis, now, reservations = [], isExpected }: TrackProps) {
  const isOnAxis = (from: number, to: number | null) => from < axis.to && (to ?? Infinity) > axis.from;
  const isSpeck = (from: number, to: number | null) =>
    !isExpected && to !== null && to < now && placeOf(to, axis) - placeOf(from, axis) < 0.1;
  const placed = lanesOf(
    bars.filter(({ from, to }) => isOnAxis(from, to) && !isSpeck(from, to)),
    now,
  );
  const drawn = placed.filter(({ lane }) => lane < MAX_LANES);
  const lanes = Math.max(1, ...drawn.map(({ lane }) => lane + 1)) + Number(drawn.length < placed.length);
  const windows = reservations.filter(({ startsAt, endsAt }) => isOnAxis(startsAt, endsAt));
  return (
    <div className="lanes" style={{ minHeight: (lanes + Math.min(1, windows.length)) * LANE_PX + 10 }}>
      {windows.map(({ name, startsAt, endsAt, ...guests }) => (
        <div
          key={name}
          className="reservation"
          style={extentOf(startsAt, endsAt, axis)}
          title={`${name}, from ${dateTime(startsAt)} to ${dateTime(endsAt)}`}
        >
          <span>
            {name} ·{" "}
            {isMaintenance(guests)
              ? "maintenance"
              : `reserved for ${describeGuests(guests, (names) => names.join(", "))}`}
          </span>
        </div>
      ))}
      {drawn.map(({ bar, lane, to }) => {
        const { Icon, word } = STATES[bar.state];
        const end = bar.to === null ? "with no time limit" : `until ${dateTime(bar.to)}`;
        return (
          <Link
            key={`${bar.tenant} ${bar.id}`}
            href={jobPath(bar)}
            className={`bar ${isExpected ? "expected" : to < now ? "past" : ""}`}
            style={{
              ...extentOf(bar.from, to, axis),
              top: lane * LANE_PX + 6,
              ...tinted(colourOf(bar.user)),
            }}
            title={`${bar.label} ${bar.name} of ${bar.user} · ${word} · ${bar.needs} · from ${dateTime(bar.from)} ${end}`}
          >
            <Icon /> <b>{bar.name}</b> {bar.user} · {bar.needs}
          </Link>
        );
      })}
      {drawn.length < placed.length && (
        <span className="more muted" style={{ top: MAX_LANES * LANE_PX + 6 }}>
          and {counted(placed.length - drawn.length, "job")} more
        </span>
      )}
      <span className="now" style={{ left: `${placeOf(now, axis)}%` }} />
    </div>
  );
}

export function ScheduleScreen() {
  useTitle("Schedule");
  const now = useNow();
  const [{ q, pool, span: asked }, setAddress] = useAddress();
  const span = chosenOf(SPANS_MS, asked, "12h");
  const from = Math.floor((now - SPANS_MS[span] * PAST) / MINUTE_MS) * MINUTE_MS;
  const axis = { from, to: from + SPANS_MS[span] };
  const isNarrow = useIsNarrow();
  const rowPx = 70;
  const list = useLongList<HTMLDivElement>(rowPx, 8);
  const { data, error } = useRead("schedule", { q, pool, since: from, ...list.window }, { keepsLast: true });
  const reservations = useRead("reservations", {}, { everyMs: 1500 }).data;
  useTotal(list, data?.total);
  const later = data?.expected.filter((bar) => bar.from >= axis.to).length ?? 0;
  const unshown = later + (data?.otherWaiting ?? 0);
  return (
    <>
      <div className="heading">
        <h1>Schedule</h1>
        <span className="muted">A job's bar runs to its time limit, and it may end sooner.</span>
      </div>
      <div className="toolbar">
        <Choice label="Period" value={span} choices={SPAN_TITLES} onChange={(span) => setAddress({ span })} />
        <SearchBox label="Search hosts, models and users" value={q} onChange={(q) => setAddress({ q })} />
        <Filter noun="Pool" value={pool} choices={data?.pools} onChange={(pool) => setAddress({ pool })} />
      </div>
      {(!data?.isComplete || error?.isRefusal) && <Loading error={error} />}
      {data?.isComplete && data.total === 0 && <NoHosts isFiltered={!!(q || pool)} />}
      <div className="schedule" hidden={!data?.total}>
        <header>
          <TimeAxis axis={axis} maxTicks={isNarrow ? 4 : 12} />
        </header>
        <section aria-label="Expected starts" className="waiting">
          <div>
            <b>Expected starts</b>
            {unshown > 0 && <Link href="/?stage=waiting">{counted(unshown, "other job")} waiting</Link>}
          </div>
          <Track bars={data?.expected ?? []} axis={axis} now={now} isExpected />
        </section>
        <div ref={list.ref} className="long-list" style={list.padding}>
          {list.indexes.map((index) => {
            const row = data?.hosts[index - data.offset];
            return (
              <section
                key={index}
                ref={list.measure}
                data-index={index}
                aria-label={row?.host}
                style={row ? undefined : { height: rowPx }}
              >
                {row && (
                  <>
                    <div>
                      <Link href={hostPath(row.host)}>{row.host}</Link>
                      {row.state !== "READY" && <StateBadge state={row.state} />}
                      {row.unseenJobs > 0 && (
                        <span className="muted">{counted(row.unseenJobs, "job")} of others</span>
                      )}
                    </div>
                    <Track
                      bars={row.bars}
                      axis={axis}
                      now={now}
                      reservations={reservations?.filter(({ hosts }) => hosts.includes(row.host))}
                    />
                  </>
                )}
              </section>
            );
          })}
        </div>
      </div>
    </>
  );
}
