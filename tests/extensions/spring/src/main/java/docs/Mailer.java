package docs;

import org.springframework.stereotype.Component;

/** Works at the third attempt. */
@Component
class Mailer {
    private int attempts;

    void send(String text) {
        System.out.println("attempt at " + System.nanoTime());
        if (++attempts < 3) {
            throw new IllegalStateException("the mail server is down");
        }
    }
}
