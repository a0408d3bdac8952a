"""Pays each order in a consumer on RabbitMQ, which delivers a message again until it is acknowledged."""

import contextlib
import os
import threading
import time

import pika
import shop

server = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://127.0.0.1"))
QUEUE = os.environ.get("QUEUE", "orders")


def place(order):
    with pika.BlockingConnection(server) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("", QUEUE, order, mandatory=True)


def pay(channel, delivery, _properties, order):
    try:
        shop.charge(order.decode())
    except OSError:
        channel.basic_nack(delivery.delivery_tag)
    else:
        channel.basic_ack(delivery.delivery_tag)


def consume():
    while True:
        with contextlib.suppress(pika.exceptions.AMQPError), pika.BlockingConnection(server) as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=1)
            channel.basic_consume(QUEUE, pay)
            channel.start_consuming()
        time.sleep(0.1)


with pika.BlockingConnection(server) as first:
    first.channel().queue_declare(QUEUE, durable=True)
for _ in range(8):
    threading.Thread(target=consume).start()
shop.take_orders(place)
