import assert from 'node:assert/strict';
import {Communicator, ExchangeError} from 'gpu-exchange';

/** A small seeded generator of numbers from 0 to 1. */
export function randomFrom(seed) {
  let state = seed >>> 0;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** Joins communicators by channels whose frames, bodies and completions are each delayed and reordered at random. */
export class FakeNetwork {
  /** May return true for an event ({kind, seq, frame, from}) that is to be held back for now. */
  hold = () => false;
  /** Returns the frames to deliver in place of one. */
  tamper = (frame) => [frame];
  events = [];
  #random;
  #ticking = false;

  constructor(seed) {
    this.#random = randomFrom(seed);
  }

  /** Returns a function that cuts the link. */
  link(dialler, listener) {
    const [near, far] = [new FakeChannel(this, dialler), new FakeChannel(this, listener)];
    [near.peer, far.peer] = [far, near];
    Communicator.hubOf(dialler).adopt(near, listener.address, true);
    Communicator.hubOf(listener).adopt(far, dialler.address, false);
    return () =>
      [near, far].forEach((channel) => channel.end(new ExchangeError('the link was cut', {code: 'PEER_LOST'})));
  }

  schedule(event) {
    this.events.push(event);
    if (!this.#ticking) this.#tick();
  }

  #tick() {
    this.#ticking = this.events.length > 0;
    if (!this.#ticking) return;
    setImmediate(() => {
      for (let count = Math.floor(this.#random() * 4); count > 0; count--) {
        const ready = this.events.filter((event) => !this.hold(event));
        const event = ready[Math.floor(this.#random() * ready.length)];
        if (event) this.events.splice(this.events.indexOf(event), 1)[0].run();
      }
      this.#tick();
    });
  }
}

class FakeChannel {
  transport = 'fake';
  receives = new Map();

  constructor(network, node) {
    Object.assign(this, {network, node});
  }

  listen(listener) {
    this.listener = listener;
  }

  sendFrame(bytes) {
    for (const frame of this.network.tamper(bytes, this.node)) {
      this.network.schedule({kind: 'frame', frame, from: this.node, run: () => this.peer.listener?.frame(frame)});
    }
  }

  sendBody(stream, seq, body) {
    const key = `${stream}/${seq}`;
    const isLinked = () => this.listener && this.peer.listener;
    if (isLinked())
      assert.equal(this.peer.receives.get(key)?.byteLength, body.byteLength, 'a body was sent without credit');
    return new Promise((resolve) => {
      const run = () => {
        if (isLinked()) assert(this.peer.settle(key, body), 'the receive of a body on its way was cancelled');
        else body.release();
        this.network.schedule({kind: 'sent', run: resolve});
      };
      this.network.schedule({kind: 'body', stream, seq, run});
    });
  }

  receiveBody(stream, seq, byteLength) {
    return new Promise((resolve) => this.receives.set(`${stream}/${seq}`, {byteLength, resolve}));
  }

  cancelReceive(stream, seq) {
    this.settle(`${stream}/${seq}`, undefined);
  }

  close() {
    this.end();
    this.network.schedule({kind: 'close', run: () => this.peer.end(new ExchangeError('closed', {code: 'PEER_LOST'}))});
  }

  settle(key, body) {
    this.receives.get(key)?.resolve(body);
    return this.receives.delete(key);
  }

  end(error) {
    const {listener} = this;
    this.listener = undefined;
    for (const key of this.receives.keys()) this.settle(key, undefined);
    listener?.closed(error);
  }
}
