import { Script } from '../../redis/script.js';
import * as lua from './lua/sources.generated.js';

// Each .lua file begins with what it takes and returns.

type Flag = 0 | 1;

export type Claimed = number | Buffer | [content: Buffer, value?: Buffer];
export type Followed = [result: number, deadline: number, detail: number, start?: Buffer];
export type Described =
  [] | [content: Buffer, due: Buffer, lease: Buffer, aside: Buffer, value: Buffer];

export const WRITE = new Script<number[]>(lua.write);
export const READ = new Script<[deadline?: number, body?: Buffer, value?: Buffer]>(lua.read);
export const FOLLOW = new Script<[size: number, now: number, ...Followed[]]>(lua.follow);
export const RULE = new Script<[size: number, dropped: number]>(lua.rule);
export const OFFER = new Script<[next: number, isUntidy: Flag, members: Buffer[]]>(lua.offer);
export const REMIND = new Script<[size: number, ...(Buffer | 0 | [code: number, key: Buffer])[]]>(
  lua.remind,
);
export const CLAIM = new Script<[next: number, isUntidy: Flag, ...Claimed[]]>(lua.claim);
export const FINISH = new Script<[size: number, ...movedAside: number[]]>(lua.finish);
export const SETTLE = new Script<[size: number, next: number, ...wasHeld: Flag[]]>(lua.settle);
export const TIDY = new Script<[size: number, next: number]>(lua.tidy);
export const STEER = new Script<[size: number, next: number, count: number]>(lua.steer);
export const STATS = new Script<number[]>(lua.stats);
export const PAGE = new Script<Buffer[]>(lua.page);
export const DESCRIBE = new Script<[now: number, ...Described[]]>(lua.describe);
export const CLEAR = new Script<[cursor: Buffer, existed: number]>(lua.clear);
export const INDEX = new Script<[next: number, cutOff: number, wasLost: Flag, buckets: Buffer[]]>(
  lua.index,
);
export const ANNOUNCE = new Script<Buffer[]>(lua.announce);
export const REVISE = new Script<number>(lua.revise);
