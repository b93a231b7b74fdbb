package orders;

import java.io.Closeable;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;

/** A way to the broker that drops the first few connections, and can cut the rest. */
final class FlakyNetwork implements Closeable {
    private final ServerSocket server = new ServerSocket(0, 0, InetAddress.getByName("127.0.0.1"));
    private final List<Socket> sockets = new CopyOnWriteArrayList<>();
    private final AtomicInteger attempts = new AtomicInteger();

    FlakyNetwork(String host, int port, int failures) throws IOException {
        inBackground(() -> {
            while (true) {
                Socket client = server.accept();
                if (attempts.incrementAndGet() <= failures) {
                    client.close();
                    continue;
                }
                Socket broker = new Socket(host, port);
                sockets.addAll(List.of(client, broker));
                inBackground(() -> copy(client, broker));
                inBackground(() -> copy(broker, client));
            }
        });
    }

    String address() {
        return "127.0.0.1:" + server.getLocalPort();
    }

    int attempts() {
        return attempts.get();
    }

    void cut() throws IOException {
        for (Socket socket : sockets) {
            socket.close();
        }
    }

    @Override
    public void close() throws IOException {
        server.close();
        cut();
    }

    private static void copy(Socket from, Socket to) throws IOException {
        try (from; to) {
            from.getInputStream().transferTo(to.getOutputStream());
        }
    }

    private interface Work {
        void run() throws IOException;
    }

    private static void inBackground(Work work) {
        new Thread(() -> {
            try {
                work.run();
            } catch (IOException closed) {
                // Closing its socket is how a thread is ended.
            }
        }).start();
    }
}
