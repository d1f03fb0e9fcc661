const refusal = document.getElementById("refusal");

async function signIn(token) {
  try {
    const response = await fetch("sign-in", { method: "POST", body: token });
    if (response.ok) location.reload();
    else refusal.textContent = "That is not the token. Try again.";
  } catch {
    refusal.textContent = "The gateway does not answer.";
  }
}

document.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  signIn(document.getElementById("token").value);
};

// The browser keeps all that follows a # from the server, so a token that holds one arrives there cut short.
const inAddress = location.href.match(/[?&]token=(.*)/)?.[1];
if (inAddress) {
  history.replaceState(null, "", location.pathname);
  signIn(inAddress);
}
