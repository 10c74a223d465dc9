import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { HOST } from './ports.js';
import { makeTempFolder } from './temp-folder.js';

/** @type {{ ca: string, caFile: string, certFile: string, keyFile: string } | undefined} */
let made;

/** A private CA, and a certificate from it for loopback. Made once, so that all nodes share it. */
export function certificates() {
  return (made ??= makeCertificates());
}

/**
 * The file of another certificate for the same key, which names one host and no IP address.
 * @param {string} host
 */
export function certificateFor(host) {
  return sign(dirname(certificates().caFile), host, `DNS:${host}`);
}

function makeCertificates() {
  const { path } = makeTempFolder();
  const newKey = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes';

  openssl(path, `req -x509 ${newKey} -keyout ca.key -out ca.crt -days 2 -subj /CN=test-ca`);
  openssl(path, `req ${newKey} -keyout server.key -out server.csr -subj /CN=localhost`);

  const caFile = join(path, 'ca.crt');
  return {
    ca: readFileSync(caFile, 'utf8'),
    caFile,
    certFile: sign(path, 'server', `IP:${HOST},DNS:localhost`),
    keyFile: join(path, 'server.key'),
  };
}

function sign(folder, name, altNames) {
  writeFileSync(join(folder, `${name}.ext`), `subjectAltName=${altNames}\n`);
  openssl(
    folder,
    'x509 -req -in server.csr -CA ca.crt -CAkey ca.key -set_serial 1 -days 2 ' +
      `-extfile ${name}.ext -out ${name}.crt`,
  );
  return join(folder, `${name}.crt`);
}

function openssl(folder, line) {
  execFileSync('openssl', line.split(' '), { cwd: folder, stdio: 'pipe' });
}
