package main

type webhookCmd struct{}
