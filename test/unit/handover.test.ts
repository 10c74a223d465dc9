import fc from 'fast-check';
import { Handover } from '../../lib/notifications/handover.js';

it('passes each message once and in order, however the two sockets interleave', () => {
  const sizes = fc.record({ before: fc.nat(6), unseen: fc.nat(6), after: fc.nat(10) });
  fc.assert(
    fc.property(sizes, fc.infiniteStream(fc.boolean()), ({ before, unseen, after }, turns) => {
      const passed = [];
      const handover = new Handover((_, payload) => passed.push(String(payload)));
      const messages = Array.from({ length: before + after }, (_, index) => `${index}`);
      const old = [...messages.slice(0, before), handover.marker, ...messages.slice(before)];
      const fresh = old.slice(Math.min(unseen, before));
      while (old.length + fresh.length > 0) {
        const isOld = fresh.length === 0 || (old.length > 0 && turns.next().value);
        const receive = isOld ? handover.fromOld : handover.fromNew;
        receive(Buffer.alloc(0), Buffer.from((isOld ? old : fresh).shift()));
      }
      expect(passed).toEqual(messages);
    }),
    { seed: 1 },
  );
});
