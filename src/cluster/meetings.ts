import {type ExchangeError, failure} from '../errors.js';
import type {LinkStream} from '../transport/link-stream.js';
import {type Message, protocolError} from '../transport/message.js';
import type {RouteHandler, Routes} from '../transport/routes.js';
import {ignore} from '../util/async.js';

/** The exchanges that a call may consist of. Every call starts with the first, and a sort has all. */
export const STEPS = ['call', 'sample', 'rows'] as const;
export type StepName = (typeof STEPS)[number];

/** What a rank asks for. The number counts the asker's own calls, and ties the steps of one together. */
const ASKED_ROUTE = new RegExp(`^group/(${STEPS.join('|')})/(\\d+(?:/(.+))?)$`, 's');

/** The most calls of this rank that another has yet to make. */
const MAX_AHEAD = 262_144;

/** The nth call with one id, on all ranks. */
export interface Meeting {
  /** Never reused, so that a stream which was left waiting cannot pass for one of a later call. */
  readonly serial: number;
  readonly series: Series;
  readonly place: number;
  /** The ranks that have yet to ask for all its steps. */
  readonly awaited: Set<number>;
}

/** The meetings with one id that some rank has yet to come to. */
interface Series {
  readonly id: string | undefined;
  readonly byPlace: Map<number, Meeting>;
  /** How many of them each rank has come to. */
  readonly counts: Map<number, number>;
}

/** A call of which a rank has not asked for all steps yet. */
interface Visit {
  readonly meeting: Meeting;
  stepsLeft?: number;
}

/**
 * Matches the calls of the ranks, and forgets each once every rank has made it or left. A link keeps the order of a
 * rank's calls, so they are counted here as they arrive. Ranks therefore need not agree on when an id is forgotten.
 */
export class Meetings {
  readonly #series = new Map<string | undefined, Series>();
  /** For each rank that may still make calls, by the call's key. */
  readonly #visits: Map<number, Map<string, Visit>>;
  #serials = 0;
  #ahead = 0;
  #overrun: ExchangeError | undefined;

  /** Must be made before any other rank can have finished joining. */
  constructor(
    private readonly routes: Routes,
    private readonly rank: number,
    size: number,
  ) {
    this.#visits = new Map(Array.from({length: size}, (_, other) => [other, new Map<string, Visit>()]));
    routes.intercept(ASKED_ROUTE, (...open) => this.#onAsked(...open));
  }

  /** The meeting for this rank's next call with `id`, whose routes will end with `key`. */
  enter(id: string | undefined, key: string): Meeting {
    // For good, since any later call would meet the one that was refused.
    if (this.#ahead === MAX_AHEAD)
      this.#overrun ??= failure('LIMIT_EXCEEDED', `this rank got ${MAX_AHEAD} calls ahead of another; close the group`);
    if (this.#overrun) throw this.#overrun;
    this.#ahead++;
    return this.#visit(this.rank, id, key).meeting;
  }

  /** Gives `handler` the streams of one step, including those that came early. */
  serve(meeting: Meeting, step: StepName, handler: RouteHandler): void {
    this.routes.register(routeOf(meeting, step), handler);
  }

  /** The step is over. Any rank that has yet to ask for it will hear `error`. */
  refuse(meeting: Meeting, step: StepName, error: ExchangeError): void {
    if (meeting.awaited.size > 0) this.routes.refuse(routeOf(meeting, step), error);
  }

  /** Another rank will make no more calls. */
  depart(other: number): void {
    if (other === this.rank || !this.#visits.delete(other)) return;
    for (const {byPlace} of this.#series.values())
      for (const meeting of byPlace.values()) this.#stopAwaiting(meeting, other);
  }

  #visit(rank: number, id: string | undefined, key: string): Visit {
    const series: Series = this.#series.get(id) ?? {id, byPlace: new Map(), counts: new Map()};
    const place = series.counts.get(rank) ?? 0;
    const meeting = series.byPlace.get(place) ?? this.#newMeeting(series, place);
    this.#series.set(id, series);
    series.counts.set(rank, place + 1);
    series.byPlace.set(place, meeting);
    const visit = {meeting};
    this.#visits.get(rank)?.set(key, visit);
    return visit;
  }

  #newMeeting(series: Series, place: number): Meeting {
    return {serial: this.#serials++, series, place, awaited: new Set(this.#visits.keys())};
  }

  #onAsked(...open: Parameters<RouteHandler>): void {
    const [, request] = open;
    const [, step, key, id] = ASKED_ROUTE.exec(request.text('route')) as unknown as [string, StepName, string, string?];
    const rank = request.count('partition');
    const visits = this.#visits.get(rank);
    if (!visits) throw protocolError('a call comes from no rank of the group');
    const visit = visits.get(key) ?? this.#visit(rank, id, key);
    visit.stepsLeft = (visit.stepsLeft ?? stepsOf(request)) - 1;
    this.routes.deliver(routeOf(visit.meeting, step), ...open);
    if (visit.stepsLeft > 0) return;
    visits.delete(key);
    this.#stopAwaiting(visit.meeting, rank);
  }

  #stopAwaiting(meeting: Meeting, rank: number): void {
    const {series, awaited} = meeting;
    if (!awaited.delete(rank) || awaited.size > 0) return;
    this.#ahead--;
    series.byPlace.delete(meeting.place);
    if (series.byPlace.size === 0) this.#series.delete(series.id);
    for (const step of STEPS) {
      this.routes.register(routeOf(meeting, step), leaveUnanswered);
      this.routes.unregister(routeOf(meeting, step));
    }
  }
}

function routeOf({serial}: Meeting, step: StepName): string {
  return `group/meeting/${serial}/${step}`;
}

function stepsOf(request: Message): number {
  return request.has('steps') ? request.count('steps') : 1;
}

/** For a step that this rank's call did not have. The first step fails the asker's call, which then closes the stream. */
function leaveUnanswered(stream: LinkStream): void {
  stream.listen({message: ignore, closed: ignore});
}
