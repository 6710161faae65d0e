from keras_mvn.cli import main

main()
