package main

type tailCmd struct{}
