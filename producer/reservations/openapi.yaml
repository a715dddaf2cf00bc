openapi: 3.1.0
info:
  title: Campus reservations
  description: Books, confirms and cancels rooms. Every change is safe to repeat.
  version: "1"
security: [{token: []}]
paths:
  /reservations:
    post:
      operationId: book
      summary: Take a booking, as pending
      description: A booking that overlaps a pending or confirmed one of the same room gets 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [roomId, userId, start, end]
              properties:
                id: {type: string, maxLength: 128, description: Give one to make the request safe to repeat.}
                roomId: {type: string, maxLength: 128}
                userId: {type: string, maxLength: 128}
                start: {type: string, format: date-time, description: "Whole seconds, with a zone."}
                end: {type: string, format: date-time, description: Not included. At most 31 days after start.}
      responses:
        "200":
          description: This very booking was taken before.
          content: {application/json: {schema: {$ref: "#/components/schemas/Reservation"}}}
        "201":
          description: Taken.
          content: {application/json: {schema: {$ref: "#/components/schemas/Reservation"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Problem"}
  /reservations/{id}:
    get:
      operationId: getReservation
      summary: Read a reservation
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, maxLength: 128}}
      responses:
        "200":
          description: The reservation.
          content: {application/json: {schema: {$ref: "#/components/schemas/Reservation"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Problem"}
  /reservations/{id}/confirm:
    post:
      operationId: confirm
      summary: Approve a reservation and publish AulaReservada
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, maxLength: 128}}
      responses:
        "200":
          description: Confirmed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Reservation"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Problem"}
  /reservations/{id}/cancel:
    post:
      operationId: cancel
      summary: Free the room for good and publish ReservaCancelada
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, maxLength: 128}}
      responses:
        "200":
          description: Cancelled.
          content: {application/json: {schema: {$ref: "#/components/schemas/Reservation"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Problem"}
  /rooms/{roomId}/calendar:
    get:
      operationId: getCalendar
      summary: List a room's confirmed reservations, 100 at a time
      parameters:
        - {name: roomId, in: path, required: true, schema: {type: string, maxLength: 128}}
        - name: after
          in: query
          description: Only entries that end later; by default, later than now. Pass the last end to get the next page.
          schema: {type: string, format: date-time}
      responses:
        "200":
          description: The entries in order of time.
          content: {application/json: {schema: {$ref: "#/components/schemas/Calendar"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Problem"}
  /callbacks:
    post:
      operationId: receiveCallback
      summary: Record that a notice was delivered
      description: An RFC 9421 signature by servicio-avisos stands in for the token. A repeat gets the first answer.
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [eventId, reservaId, entregadoEn]
              properties:
                eventId: {type: string}
                reservaId: {type: string}
                entregadoEn: {type: string, format: date-time}
      responses:
        2XX: {description: Recorded.}
        4XX: {description: "Refused, with the reason."}
        5XX: {description: Send it again.}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Problem:
      description: A refusal. Its detail names the cause and the remedy.
      content:
        application/problem+json:
          schema:
            type: object
            required: [title, status, detail]
            properties:
              title: {type: string}
              status: {type: integer}
              detail: {type: string}
  schemas:
    Reservation:
      type: object
      required: [id, roomId, userId, start, end, status, noticeDeliveredAt]
      properties:
        id: {type: string}
        roomId: {type: string}
        userId: {type: string}
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
        status: {type: string, enum: [pending, confirmed, cancelled]}
        noticeDeliveredAt: {type: [string, "null"], format: date-time}
    Calendar:
      type: object
      required: [entries]
      properties:
        entries:
          type: array
          items:
            type: object
            required: [reservationId, userId, start, end, internalState]
            properties:
              reservationId: {type: string}
              userId: {type: string}
              start: {type: string, format: date-time}
              end: {type: string, format: date-time}
              internalState: {type: string}
