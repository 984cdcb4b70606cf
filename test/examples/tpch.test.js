import test from 'ava';
import {checkTpch} from '../support/helpers/tpch.js';

test('TPC-H on Polars across 2 and 4 ranks gives the answers of one DuckDB', async (t) => {
  await checkTpch(t, Number(process.env.TPCH_SCALE ?? 0.05), [2, 4]);
});
