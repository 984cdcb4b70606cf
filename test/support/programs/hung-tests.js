// Tests for ava, of which one fails and the next never ends.
import test from 'ava';

test.serial('the wrong one', (t) => t.fail());
test.serial('the stuck one', () => new Promise(() => setInterval(() => {}, 1000)));
test.serial('the one behind it', (t) => t.pass());
