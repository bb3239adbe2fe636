"""A network with two hidden layers: its forward pass, and its training by Adam on the log loss.

weights  float32, one flat array that `parts` cuts into each layer's matrix and biases
bins     uint8, a row's bin in each input
values   float32 [input, bin], what the network reads for each bin

The number of inputs is a multiple of TILE_ROWS, and each layer's units a multiple of TILE_COLUMNS.
"""

import numpy as np

from pu_spark.core.jit import inlined, kernel
from pu_spark.forest.growing import random
from pu_spark.network.products import multiply

Parts = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

SECOND_UNITS = 32
STEP_ROWS, STEP_POSITIVES = 128, 32
_WARM_UP_STEPS = 20
_MOMENTUM, _MEMORY = 0.9, 0.99  # Adam's betas
_WEIGHT_DECAY = 0.03

f32 = np.float32


def weight_count(inputs: int, units: int) -> int:
    """Of a network with this many inputs, and units in its first layer."""
    return (inputs + 1) * units + (units + 1) * SECOND_UNITS + SECOND_UNITS + 1


@kernel
def parts(weights: np.ndarray, inputs: int, units: int) -> Parts:
    """Views of the first layer's matrix and biases, the second's, and the output's."""
    first = weights[: (inputs + 1) * units].reshape(inputs + 1, units)
    second = weights[first.size : -SECOND_UNITS - 1].reshape(units + 1, SECOND_UNITS)
    output = weights[-SECOND_UNITS - 1 :]
    return first[:-1], first[-1], second[:-1], second[-1], output[:-1], output[-1:]


@kernel
def _layer(inputs: np.ndarray, matrix: np.ndarray, biases: np.ndarray, outputs: np.ndarray, slopes: np.ndarray) -> None:
    """Each unit's output by the hard swish, which is smooth and needs no exponential, and the slope of that output."""
    multiply(inputs, matrix, slopes)
    for row in range(len(outputs)):
        for unit in range(outputs.shape[1]):
            total = slopes[row, unit] + biases[unit]
            ramp = total * f32(0.25) + f32(0.5)
            gate = min(max(ramp, f32(0)), f32(1))
            outputs[row, unit] = total * gate
            slopes[row, unit] = gate + (total * f32(0.25) if ramp == gate else f32(0))


@inlined
def _work_space(units: int) -> tuple[np.ndarray, np.ndarray]:
    """For each hidden layer, [(outputs, slopes), row, unit]."""
    return np.empty((2, STEP_ROWS, units), f32), np.empty((2, STEP_ROWS, SECOND_UNITS), f32)


@kernel
def _forward(inputs: np.ndarray, network: Parts, first: np.ndarray, second: np.ndarray, margins: np.ndarray) -> None:
    """The log-odds of STEP_ROWS rows."""
    first_matrix, first_biases, second_matrix, second_biases, output_weights, output_bias = network
    _layer(inputs, first_matrix, first_biases, first[0], first[1])
    _layer(first[0], second_matrix, second_biases, second[0], second[1])
    for row in range(STEP_ROWS):
        margin = output_bias[0]
        for unit in range(SECOND_UNITS):
            margin += second[0, row, unit] * output_weights[unit]
        margins[row] = margin


@kernel
def margins_of(bins: np.ndarray, values: np.ndarray, weights: np.ndarray, units: int) -> np.ndarray:
    """The log-odds as [network, row], from `bins` as [input, row] and `weights` as [network, weight]."""
    size = bins.shape[1]
    result = np.empty((len(weights), size + STEP_ROWS), f32)
    inputs = np.zeros((STEP_ROWS, len(values)), f32)
    first, second = _work_space(units)
    for start in range(0, size, STEP_ROWS):
        for feature in range(len(bins)):
            column = bins[feature, start : start + STEP_ROWS]
            for row in range(len(column)):
                inputs[row, feature] = values[feature, column[row]]
        for number in range(len(weights)):
            _forward(inputs, parts(weights[number], len(values), units), first, second, result[number, start:])
    return result[:, :size]


@kernel
def _backward(
    inputs: np.ndarray, network: Parts, first: np.ndarray, second: np.ndarray, errors: np.ndarray, gradient: Parts
) -> None:
    """The gradient, from the loss's slope at each row's margin. It overwrites the layers' outputs and slopes."""
    second_matrix, output_weights = network[2], network[4]
    of_first_matrix, of_first_biases, of_second_matrix, of_second_biases, of_output_weights, of_output_bias = gradient
    for row in range(STEP_ROWS):
        error = errors[row]
        of_output_bias[0] += error
        for unit in range(SECOND_UNITS):
            of_output_weights[unit] += error * second[0, row, unit]
            second[1, row, unit] *= error * output_weights[unit]
            of_second_biases[unit] += second[1, row, unit]
    multiply(first[0].T, second[1], of_second_matrix)
    multiply(second[1], np.ascontiguousarray(second_matrix.T), first[0])
    for row in range(STEP_ROWS):
        for unit in range(first.shape[2]):
            first[1, row, unit] *= first[0, row, unit]
            of_first_biases[unit] += first[1, row, unit]
    multiply(inputs.T, first[1], of_first_matrix)


@inlined
def _adam_step(weights: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float, step: int) -> None:
    """Move the weights, and empty the gradient."""
    size = f32(rate * np.sqrt(1 - _MEMORY ** (step + 1)) / (1 - _MOMENTUM ** (step + 1)))
    kept = f32(1 - rate * _WEIGHT_DECAY)
    means, squares = moments[0], moments[1]
    for at in range(len(weights)):
        # The small terms keep the sums away from zero and from denormal numbers, which are slow.
        means[at] = f32(_MOMENTUM) * means[at] + f32(1 - _MOMENTUM) * gradient[at] + f32(1e-20)
        squares[at] = f32(_MEMORY) * squares[at] + f32(1 - _MEMORY) * gradient[at] * gradient[at] + f32(1e-20)
        weights[at] = kept * weights[at] - size * means[at] / np.sqrt(squares[at])
        gradient[at] = 0


@inlined
def _shrink_inputs(first_matrix: np.ndarray, amount: float) -> None:
    """A step of the group lasso. All of an input's weights shrink together, so a useless input falls silent."""
    for weights in first_matrix:
        squares = f32(1e-12)
        for weight in weights:
            squares += weight * weight
        kept = f32(max(0.0, 1 - amount / np.sqrt(squares / len(weights))))
        for unit in range(len(weights)):
            weights[unit] *= kept


@kernel
def train(
    weights: np.ndarray, units: int, bins: np.ndarray, values: np.ndarray, positives: np.ndarray, others: np.ndarray,
    positive_share: float, noise: np.ndarray, steps: int, top_rate: float, lasso: float, seed: np.uint64,
) -> None:  # fmt: skip
    """Improve `weights` in place. `bins` is [row, input], and each step draws some `positives` and some `others`.

    The positives carry `positive_share` of the loss. A random stretch of `noise` is added to each drawn row.
    """
    state, width = np.full(1, seed, np.uint64), bins.shape[1]
    gradient, moments = np.zeros_like(weights), np.zeros((2, len(weights)), f32)
    network, of_network = parts(weights, len(values), units), parts(gradient, len(values), units)
    inputs, errors = np.zeros((STEP_ROWS, len(values)), f32), np.empty(STEP_ROWS, f32)
    first, second = _work_space(units)
    drawn = np.empty((STEP_ROWS, width), np.uint8)
    for step in range(steps):
        for row in range(STEP_ROWS):
            side = positives if row < STEP_POSITIVES else others
            source = side[int(random(state) * len(side))]
            for feature in range(width):
                drawn[row, feature] = bins[source, feature]
        for row in range(STEP_ROWS):
            offset = np.uint64(random(state) * (len(noise) - width))
            for feature in range(width):
                inputs[row, feature] = values[feature, drawn[row, feature]] + noise[offset + np.uint64(feature)]
        _forward(inputs, network, first, second, errors)
        for row in range(STEP_ROWS):
            probability = 1 / (1 + np.exp(-min(max(errors[row], -20.0), 20.0)))
            if row < STEP_POSITIVES:
                errors[row] = (probability - 1) * positive_share / STEP_POSITIVES
            else:
                errors[row] = probability * (1 - positive_share) / (STEP_ROWS - STEP_POSITIVES)
        _backward(inputs, network, first, second, errors, of_network)
        rate = top_rate * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
        _adam_step(weights, gradient, moments, rate, step)
        _shrink_inputs(network[0], rate * lasso)
