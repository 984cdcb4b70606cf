import {constants, X509Certificate} from 'node:crypto';
import type {Socket} from 'node:net';
import {
  connect,
  createSecureContext,
  createServer,
  type SecureContext,
  type SecureContextOptions,
  type Server,
  type TLSSocket,
} from 'node:tls';
import {failure, messageOf} from '../errors.js';
import {isObject} from '../util/arguments.js';
import {ignore} from '../util/async.js';
import {warnOfUnknown} from '../util/options.js';

export type TlsOptions = Pick<SecureContextOptions, 'key' | 'cert' | 'ca'>;

/**
 * A communicator's key, and the authority that it trusts. Sessions are made whatever the peer's certificate, so that the
 * peer can be told what is wrong with it; each must then pass `checkCertificate`.
 */
export class Credentials {
  readonly #context: SecureContext;
  /** Never listens; it is handed the connections. */
  readonly #server: Server;
  readonly #accepting = new Map<string, (session: TLSSocket) => void>();

  constructor(options: TlsOptions) {
    warnOfUnknown('tls', options, {key: true, cert: true, ca: true});
    // No value is shown, since it may be a private key. Without `ca`, Node would trust every public authority.
    for (const name of ['key', 'cert', 'ca'] as const) {
      const value = isObject(options) && options[name];
      if (!value || Reflect.get(Object(value) as object, 'length') === 0)
        throw failure('INVALID_ARGUMENT', `expected tls to have key, cert and ca as PEM text, but it has no ${name}`);
    }
    const {key, cert, ca = []} = options;
    const settings = {key, cert, ca, minVersion: 'TLSv1.3', secureOptions: constants.SSL_OP_NO_TICKET} as const;
    try {
      // Node silently skips an authority that it cannot read.
      for (const authority of [ca].flat()) new X509Certificate(authority.toString());
      this.#context = createSecureContext(settings);
      this.#server = createServer({...settings, requestCert: true, rejectUnauthorized: false});
    } catch (cause) {
      throw failure('INVALID_ARGUMENT', `the key, cert or ca of tls cannot be used: ${messageOf(cause)}`, {cause});
    }
    this.#server.on('secureConnection', (session) => {
      const resolve = this.#accepting.get(endsOf(session.on('error', ignore)));
      if (resolve) resolve(session);
      else session.destroy();
    });
    this.#server.on('tlsClientError', (_, session) => session.destroy());
  }

  /** Host names are not checked: a peer is whoever the authority vouches for and knows the secret, at any address. */
  connect(socket: Socket): TLSSocket {
    return connect({
      socket,
      secureContext: this.#context,
      rejectUnauthorized: false,
      checkServerIdentity: () => undefined,
    });
  }

  /** If no session comes of it, the socket is closed instead. */
  accept(socket: Socket): Promise<TLSSocket> {
    const ends = endsOf(socket);
    return new Promise((resolve) => {
      this.#accepting.set(ends, resolve);
      socket.once('close', () => this.#accepting.get(ends) === resolve && this.#accepting.delete(ends));
      this.#server.emit('connection', socket);
    });
  }
}

export function checkCertificate(session: TLSSocket, role: 'dialler' | 'listener'): void {
  // Node counts a resumed session as authorized even if it never had a certificate. We resume none.
  if (session.authorized && !session.isSessionReused()) return;
  const problem = session.getPeerX509Certificate()
    ? `is not trusted (${String(session.authorizationError)})`
    : 'is missing';
  throw failure(
    'UNAUTHENTICATED',
    `the ${role}'s TLS certificate ${problem}; each side's ca must have signed the other's cert`,
  );
}

/** The same at both ends of one session, and different if something between them holds a session with each. */
export function sessionBinding(session: TLSSocket): string {
  return session.exportKeyingMaterial(32, 'EXPORTER-Channel-Binding', Buffer.alloc(0)).toString('hex');
}

function endsOf(socket: Socket): string {
  return `${socket.localAddress} ${socket.remoteAddress} ${socket.remotePort}`;
}
