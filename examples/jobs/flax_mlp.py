"""A training step in Flax."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import planted
from flax import linen

WIDTH, BATCH = (32, 8) if planted.options.small else (4096, 16_384)


class Network(linen.Module):
    @linen.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        values = linen.Embed(1000, WIDTH, dtype=jnp.bfloat16)(tokens)
        for _ in range(8):
            values += linen.gelu(linen.Dense(WIDTH, dtype=jnp.bfloat16)(values))
        return values


@jax.jit
def train_step(weights, state, tokens):
    loss, gradients = jax.value_and_grad(lambda w: jnp.mean(network.apply(w, tokens) ** 2))(weights)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, updates), state, loss


network, optimizer = Network(), optax.adam(1e-4)
weights = network.init(jax.random.key(0), np.zeros(1, np.int32))
state, loss = optimizer.init(weights), jnp.zeros(())
planted.start()
for step in range(planted.steps):
    is_ragged = planted.flaw == "recompile" and step == planted.steps // 2
    tokens = np.random.randint(1000, size=BATCH - 4 * is_ragged, dtype=np.int32)
    earlier_loss = loss
    weights, state, loss = train_step(weights, state, tokens)
    earlier_loss.block_until_ready()  # It stays one step ahead.
    planted.end_step(loss)
loss.item()
planted.finish()
