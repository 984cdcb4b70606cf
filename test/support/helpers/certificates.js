import {execFileSync} from 'node:child_process';
import {mkdtempSync, readFileSync, rmSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';

/** A `tls` option, with a fresh authority. */
export function newCredentials() {
  const cwd = mkdtempSync(join(tmpdir(), 'gpu-exchange-test-'));
  const issue = (name, ...more) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
    const args = ['req', '-x509', ...key, '-subj', `/CN=${name}`, '-days', '2', '-out', `${name}.pem`, ...more];
    execFileSync('openssl', args, {cwd, stdio: 'pipe', env: {...process.env, LD_PRELOAD: ''}});
  };
  try {
    issue('authority');
    issue('node', '-CA', 'authority.pem', '-CAkey', 'authority.key', '-addext', 'basicConstraints=CA:FALSE');
    const [key, cert, ca] = ['node.key', 'node.pem', 'authority.pem'].map((name) =>
      readFileSync(join(cwd, name), 'utf8'),
    );
    return {key, cert, ca};
  } finally {
    rmSync(cwd, {recursive: true});
  }
}

let shared;

/** The communicator options that give links of this kind: 'shm', 'tcp' or 'tls'. */
export function optionsFor(kind) {
  return kind === 'tls' ? {tls: (shared ??= newCredentials())} : {transport: kind === 'tcp' ? 'network' : kind};
}
