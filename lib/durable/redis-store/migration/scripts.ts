import { Script } from '../../../redis/script.js';
import * as lua from '../lua/sources.generated.js';

// Each .lua file begins with what it takes and returns.

type Flag = 0 | 1;

export type Field = [name: Buffer, score: Buffer, content: Buffer];

export const LEAD = new Script<[] | [leads: Flag, reached: number]>(lua.lead);
export const SURVEY = new Script<[remaining: number, newKeys: number][]>(lua.survey);
export const TAKE = new Script<[isFull: Flag, fields: Field[]]>(lua.take);
export const PUT = new Script<[size: number, next: number, remaining: number]>(lua.put);
