"""`keras_fit.py` on all the GPUs of this machine.

python trainers/multi_gpu.py examples/tickets.csv tickets-keras.keras --batch-size 128
"""

import tensorflow as tf
from keras_fit import parse_arguments, train

arguments = parse_arguments()
strategy = tf.distribute.MirroredStrategy(
    tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
)
print("Replicas:", strategy.num_replicas_in_sync)
train(arguments, strategy).save(arguments.output)
