// An OAuth 2 server on loopback. It prints its URL. The scope that a client asks for can spoil its token.
import { OAuth2Server } from 'oauth2-mock-server';

const server = new OAuth2Server();
await server.issuer.keys.generate('RS256');

server.service.on('beforeTokenSigning', ({ payload }, request) => {
  const [client] = atob(request.headers.authorization.split(' ')[1]).split(':');
  Object.assign(payload, { sub: client, aud: request.body.scope === 'elsewhere' ? 'billing' : 'kafka' });
});
server.service.on('beforeResponse', (response, request) => {
  const [header, claims, signature] = response.body.access_token.split('.');
  if (!atob(request.headers.authorization.split(' ')[1]).endsWith(':secret')) {
    Object.assign(response, { statusCode: 401, body: { error: 'invalid_client' } });
  } else if (request.body.scope === 'missigned') {
    response.body.access_token = [header, claims, signature.slice(8, 16) + signature.slice(8)].join('.');
  } else if (request.body.scope === 'unsigned') {
    response.body.access_token = [Buffer.from('{"alg":"none"}').toString('base64url'), claims, 'AA'].join('.');
  }
});

await server.start(0, '127.0.0.1');
server.issuer.url = `http://127.0.0.1:${server.address().port}`;
console.log(server.issuer.url);
process.stdin.on('end', () => process.exit()).resume();
