// Package pipeline reads the state of outboxes, relays, topics and consumers, for `postern status` and the console.
package pipeline
