// What a process holds, as the kernel tells it.
import {readdirSync, readFileSync, readlinkSync} from 'node:fs';

const rowsOf = (path) =>
  readFileSync(path, 'utf8')
    .trim()
    .split('\n')
    .slice(1)
    .map((line) => line.trim().split(/\s+/));

/** Applies `read` to each entry of a folder in /proc, leaving out those that vanish meanwhile. */
function readEach(folder, read) {
  return readdirSync(folder).flatMap((name) => {
    try {
      return [read(`${folder}/${name}`)];
    } catch (error) {
      if (error.code === 'ENOENT' || error.code === 'ESRCH') return [];
      throw error;
    }
  });
}

/** Such as 'socket:[123]'. */
export const descriptorsOf = (pid) => readEach(`/proc/${pid}/fd`, readlinkSync);

/** The System V segments that a process made, whether or not it still lives. */
export const segmentsOf = (pid) => rowsOf('/proc/sysvipc/shm').filter((row) => Number(row[4]) === pid).length;

export const attachedSegmentsOf = (pid) => readFileSync(`/proc/${pid}/maps`, 'utf8').split('/SYSV').length - 1;

/** The arenas that a process has mapped, with the bytes of each that it has resident. */
export function arenasOf(pid) {
  const mappings = /^(\w+)-(\w+) .*\/memfd:gpu-exchange-[^]*?^Rss: +(\d+)/gm;
  return Array.from(readFileSync(`/proc/${pid}/smaps`, 'utf8').matchAll(mappings), ([, start, end, resident]) => ({
    start: BigInt(`0x${start}`),
    end: BigInt(`0x${end}`),
    resident: resident * 1024,
  }));
}

/** The state letter of each progress thread; 'S' is asleep. */
export const progressThreadsOf = (pid) =>
  readEach(`/proc/${pid}/task`, (task) => readFileSync(`${task}/stat`, 'utf8')).flatMap(
    (stat) => /\(gpu-exchange\) (\w)/.exec(stat)?.[1] ?? [],
  );

const EXITING = 4;

/** A thread that has been joined may be listed a moment longer, with this flag. */
export const threadsOf = (pid) =>
  readEach(`/proc/${pid}/task`, (task) => readFileSync(`${task}/stat`, 'utf8')).filter(
    (stat) => (Number(stat.slice(stat.lastIndexOf(')')).split(' ')[7]) & EXITING) === 0,
  ).length;

export const isStopped = (pid) => /\) T /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));

const LISTENING = '0A';
const LOOPBACK = ['0100007F', '00000000000000000000000001000000'];

/** The TCP ports on which a process listens. */
export function listenersOf(pid) {
  const own = new Set(descriptorsOf(pid));
  return ['tcp', 'tcp6']
    .flatMap((name) => rowsOf(`/proc/${pid}/net/${name}`))
    .filter((row) => row[3] === LISTENING && own.has(`socket:[${row[9]}]`))
    .map((row) => row[1].split(':'))
    .map(([ip, port]) => ({port: parseInt(port, 16), isLoopback: LOOPBACK.includes(ip)}));
}
