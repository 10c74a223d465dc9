import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { HOST } from './ports.js';
import { makeTempFolder } from './temp-folder.js';

/** @type {{ ca: string, caFile: string, certFile: string, keyFile: string } | undefined} */
let made;

/** A private CA, and a certificate from it for loopback. Made once, so that all nodes share it. */
export function certificates() {
  return (made ??= makeCertificates());
}

function makeCertificates() {
  const { path } = makeTempFolder();
  const openssl = (line) => execFileSync('openssl', line.split(' '), { cwd: path, stdio: 'pipe' });
  const newKey = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes';

  writeFileSync(join(path, 'server.ext'), `subjectAltName=IP:${HOST},DNS:localhost\n`);
  openssl(`req -x509 ${newKey} -keyout ca.key -out ca.crt -days 2 -subj /CN=test-ca`);
  openssl(`req ${newKey} -keyout server.key -out server.csr -subj /CN=localhost`);
  openssl(
    'x509 -req -in server.csr -CA ca.crt -CAkey ca.key -set_serial 1 -days 2 ' +
      '-extfile server.ext -out server.crt',
  );

  const caFile = join(path, 'ca.crt');
  return {
    ca: readFileSync(caFile, 'utf8'),
    caFile,
    certFile: join(path, 'server.crt'),
    keyFile: join(path, 'server.key'),
  };
}
