// amqp091-go, with its automatic recovery. README.md describes the input and output.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	retries := &amqp.ReconnectionConfig{MaxRetryCount: 200, RetryInterval: 100 * time.Millisecond}
	connection := must(amqp.DialConfig(os.Args[1], amqp.Config{Recovery: &amqp.Recovery{ReconnectionConfig: retries}}))
	channel := must(connection.Channel())
	check(channel.Confirm(false))
	must(channel.QueueDeclare("work", true, false, false, false, nil))
	check(channel.QueueBind("work", "work", "amq.direct", false, nil))
	check(channel.Qos(10, 0, false))
	go receive(must(channel.Consume("work", "", false, false, false, false, nil)))

	changes := make(chan *amqp.StateChanged, 1)
	connection.NotifyStateChange(changes)
	go announceRecoveries(changes)
	fmt.Println("ready")

	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		words := strings.Fields(input.Text())
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(words[2])}
		if must(channel.PublishWithDeferredConfirm(words[0], words[1], true, false, message)).Wait() {
			fmt.Println("confirmed", words[2])
		} else {
			fmt.Println("nacked", words[2])
		}
	}
	check(connection.Close())
}

func announceRecoveries(changes <-chan *amqp.StateChanged) {
	for change := range changes {
		if change.To == amqp.StateOpen {
			fmt.Println("ready")
		}
	}
}

func receive(deliveries <-chan amqp.Delivery) {
	for delivery := range deliveries {
		text := string(delivery.Body)
		if delivery.Redelivered || text != "held" {
			check(delivery.Ack(false))
		}
		if delivery.Redelivered {
			fmt.Println("redelivered", text)
		} else {
			fmt.Println("received", text)
		}
	}
}
