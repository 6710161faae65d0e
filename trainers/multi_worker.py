"""`keras_fit.py` on the workers that TF_CONFIG lists. Run the same command on each, with its own index.

TF_CONFIG='{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}' \\
    python trainers/multi_worker.py examples/tickets.csv tickets-keras.keras
"""

import tensorflow as tf
from keras_fit import parse_arguments, train

from keras_mvn.cluster import is_chief

arguments = parse_arguments()
writes = is_chief("multi-worker")
strategy = tf.distribute.MultiWorkerMirroredStrategy()  # Before TensorFlow runs anything else.
print("Replicas:", strategy.num_replicas_in_sync)
model = train(arguments, strategy)
if writes:
    model.save(arguments.output)
